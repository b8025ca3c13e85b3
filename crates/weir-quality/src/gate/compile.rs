//! Turns a schema object into the gate's rules.

use arrow::array::{Array, ArrayRef, AsArray};
use weir_contract::{
    Bound, Check, Diagnostic, Dimension, Level, Literal, Mode, Object, Property, Rule, Severity, Threshold, Type,
    Unknown,
};
use weir_core::text;
use weir_format::{Decoder, read_literals};
use weir_sql::Condition;

use super::predicate::Predicate;
use super::{Copying, ForeignKey, Gate, Keyer, RowRule, RuleInfo, Test, formats};

pub(super) fn gate(object: &Object, decoder: Decoder, diagnostics: &mut Vec<Diagnostic>) -> Gate {
    let gate = Gate {
        object: object.clone(),
        decoder,
        keyer: Keyer::new(object),
        foreign_keys: Vec::new(),
        table_rules: Vec::new(),
        rules: Vec::new(),
        partner_rule: None,
        copying: Copying::new(object),
    };
    let mut compiler = Compiler { object, gate, diagnostics };
    compiler.add(compiler.info(None, "wellFormed", "cannot be read as a record"), Test::Decodes);
    if object.settings.strict {
        // What is undeclared may lie inside a sensitive property, or be one under another name.
        let info = compiler.info(None, "strict", "is not declared in the contract");
        compiler.add(info, Test::NoUndeclared).is_sensitive = object.properties.iter().any(Property::is_sensitive);
    }
    let mut places = Vec::new();
    for (column, property) in object.properties.iter().enumerate() {
        Place::collect(property.name.clone(), vec![column], property, &mut places);
    }
    if !object.key.is_empty() {
        // An upsert stream takes a repeated key as a newer version, which is still worth knowing of a file.
        let severity = if object.settings.mode == Mode::Upsert { Severity::Warning } else { Severity::Error };
        compiler.unique(&object.key, "primaryKey", false).severity = severity;
    }
    compiler.entity_exists();
    for place in &places {
        compiler.attempt(|compiler| compiler.limits(place));
    }
    for rule in &object.rules {
        let place = places.iter().find(|place| Some(&place.path) == rule.property.as_ref());
        compiler.attempt(|compiler| compiler.quality(rule, place));
    }
    if let Some(active) = &object.settings.watch.active {
        let planned = weir_sensor::Plan::new(object, true);
        compiler.attempt(|_| planned.map(drop).map_err(|error| Diagnostic::error(active.at, error.message)));
    }
    compiler.attempt(Compiler::partner);
    compiler.gate
}

/// A property, and the way to it from the top of a record.
struct Place<'a> {
    path: String,
    steps: Vec<usize>,
    property: &'a Property,
}

impl<'a> Place<'a> {
    fn collect(path: String, steps: Vec<usize>, property: &'a Property, places: &mut Vec<Self>) {
        places.push(Self { path: path.clone(), steps: steps.clone(), property });
        for (step, (path, child)) in property.children(&path).into_iter().enumerate() {
            Self::collect(path, [&steps[..], &[step]].concat(), child, places);
        }
    }

    fn literals(&self, literals: &[Literal]) -> Result<ArrayRef, Diagnostic> {
        read_literals(self.property, literals)
    }

    fn bound(&self, bound: &Bound, is_upper: bool) -> Result<(Predicate, String), Diagnostic> {
        if self.property.data_type.is_nested() {
            return Err(Diagnostic::error(bound.value.at, "an object or an array has no bounds"));
        }
        let limit = self.literals(std::slice::from_ref(&bound.value))?;
        let relation = match (is_upper, bound.exclusive) {
            (true, false) => "above the maximum,",
            (true, true) => "not below",
            (false, false) => "below the minimum,",
            (false, true) => "not above",
        };
        Ok((
            Predicate::Beyond { limit, is_upper, exclusive: bound.exclusive },
            format!("is {relation} {}", bound.value.text),
        ))
    }

    fn allowed(&self, values: &[Literal]) -> Result<(Predicate, String), Diagnostic> {
        let names: Vec<_> = values.iter().map(|value| value.text.as_str()).collect();
        Ok((Predicate::not_among(&[self.literals(values)?]), format!("is not one of {}", text::listed(&names, 8))))
    }
}

struct Compiler<'a> {
    object: &'a Object,
    gate: Gate,
    diagnostics: &'a mut Vec<Diagnostic>,
}

impl Compiler<'_> {
    fn attempt(&mut self, step: impl FnOnce(&mut Self) -> Result<(), Diagnostic>) {
        if let Err(diagnostic) = step(self) {
            self.diagnostics.push(diagnostic);
        }
    }

    fn info(&self, place: Option<&Place>, name: &str, complaint: &str) -> RuleInfo {
        let column = place.map(|place| place.steps[0]);
        RuleInfo {
            property: place.map(|place| place.path.clone()),
            column,
            name: name.to_owned(),
            complaint: complaint.to_owned(),
            description: None,
            dimension: Dimension::Validity,
            severity: Severity::Error,
            threshold: Threshold::NONE_ALLOWED,
            is_sensitive: self.any_sensitive(column.as_slice()),
        }
    }

    /// Context counts too, since a producer is told the reasons, and may not read entities.
    fn any_sensitive(&self, columns: &[usize]) -> bool {
        let mut properties = columns.iter().map(|column| &self.object.properties[*column]);
        properties.any(|it| it.is_sensitive() || it.context.is_some())
    }

    fn add(&mut self, info: RuleInfo, test: Test) -> &mut RuleInfo {
        &mut self.gate.rules.push_mut(RowRule { info, test, filter: None }).info
    }

    fn value_rule(&mut self, place: &Place, name: &str, (predicate, complaint): (Predicate, String)) -> &mut RuleInfo {
        self.add(self.info(Some(place), name, &complaint), Test::Values(place.steps.clone(), predicate))
    }

    /// The description of a rule over several top-level properties.
    fn joint_info(&self, columns: &[usize], name: &str, complaint: &str) -> RuleInfo {
        let names: Vec<_> = columns.iter().map(|column| self.object.properties[*column].name.as_str()).collect();
        RuleInfo {
            property: Some(names.join(", ")),
            column: columns.first().copied(),
            is_sensitive: self.any_sensitive(columns),
            ..self.info(None, name, complaint)
        }
    }

    fn unique(&mut self, columns: &[usize], name: &str, counts_values: bool) -> &mut RuleInfo {
        self.gate.keyer.add_unique(self.object, columns, self.gate.rules.len(), counts_values);
        let info = self.joint_info(columns, name, "repeats an earlier row");
        self.add(RuleInfo { dimension: Dimension::Uniqueness, ..info }, Test::Unique)
    }

    fn partner(&mut self) -> Result<(), Diagnostic> {
        let settings = &self.object.settings;
        let Some(column) = settings.partner.as_ref().and_then(|name| self.object.index_of(name)) else { return Ok(()) };
        let Property { name, at, .. } = &self.object.properties[column];
        if let Some(unique) = self.gate.keyer.uniques.iter().find(|unique| !unique.columns.contains(&column)) {
            let others = self.gate.rule(unique.rule).property.as_deref().unwrap_or_default();
            return Err(Diagnostic::error(*at, format!("one partner could take another's `{others}`"))
                .hint(format!("make `{name}` a part of the key, and of all that must be unique")));
        }
        if settings.entity.as_ref().is_some_and(|link| link.id != *name) {
            return Err(Diagnostic::error(*at, "one partner could change another's entities")
                .hint(format!("use `{name}` as the entity's `id`, or bind a pipeline's output instead")));
        }
        self.gate.partner_rule = Some(self.gate.rules.len());
        self.add(self.joint_info(&[column], "partner", "is not the partner whose token sent it"), Test::Partner);
        Ok(())
    }

    fn entity_exists(&mut self) {
        let Some(source) = self.object.settings.context.as_ref().filter(|it| it.unknown != Unknown::Register) else {
            return;
        };
        let column = self.object.index_of(&source.link.id);
        let info = self.joint_info(column.as_slice(), "context", &format!("is no known {}", source.link.entity_type));
        let severity = if source.unknown == Unknown::Flag { Severity::Warning } else { Severity::Error };
        self.add(RuleInfo { dimension: Dimension::Consistency, severity, ..info }, Test::EntityExists);
    }

    fn limits(&mut self, place: &Place) -> Result<(), Diagnostic> {
        let (property, limits) = (place.property, &place.property.limits);
        self.add(self.info(Some(place), "type", &format!("is not of type {}", property.data_type)), Test::Decodes);
        if property.required {
            self.value_rule(place, "required", (Predicate::Null, "has no value".into())).dimension =
                Dimension::Completeness;
        }
        if property.unique && place.steps.len() == 1 && self.object.key != place.steps {
            self.unique(&place.steps, "unique", false);
        }
        for (bound, is_upper) in [(&limits.minimum, false), (&limits.maximum, true)] {
            let Some(bound) = bound else { continue };
            let names = [["minimum", "exclusiveMinimum"], ["maximum", "exclusiveMaximum"]];
            self.value_rule(
                place,
                names[usize::from(is_upper)][usize::from(bound.exclusive)],
                place.bound(bound, is_upper)?,
            );
        }
        if let (Some(least), Some(most)) = (&limits.minimum, &limits.maximum) {
            let least_value = place.literals(std::slice::from_ref(&least.value))?;
            if place.bound(most, true)?.0.offenders(&least_value).is_ok_and(|offenders| offenders.value(0)) {
                return Err(Diagnostic::error(
                    least.value.at,
                    "the minimum is above the maximum, so no value can pass",
                ));
            }
        }
        if let Some(step) = &limits.multiple_of {
            if !step.text.parse::<f64>().is_ok_and(|step| step > 0.0) {
                return Err(Diagnostic::error(step.at, "`multipleOf` must be a number above 0"));
            }
            let predicate = Predicate::NotMultipleOf(place.literals(std::slice::from_ref(step))?);
            self.value_rule(place, "multipleOf", (predicate, format!("is not a multiple of {}", step.text)));
        }
        let sizes = match property.data_type {
            Type::Array(_) => Some((["minItems", "maxItems"], "item")),
            Type::String | Type::Any => Some((["minLength", "maxLength"], "character")),
            Type::Binary => Some((["minLength", "maxLength"], "byte")),
            _ => None,
        };
        if let Some((([name, _], noun), least)) = sizes.zip(limits.min_size) {
            let complaint = format!("has fewer than {}", text::counted(least, noun));
            self.value_rule(place, name, (Predicate::SizeOutside(least..=u64::MAX), complaint));
        }
        if let Some((([_, name], noun), most)) = sizes.zip(limits.max_size) {
            let complaint = format!("has more than {}", text::counted(most, noun));
            self.value_rule(place, name, (Predicate::SizeOutside(0..=most), complaint));
        }
        if let Some(pattern) = &limits.pattern {
            let complaint = format!("does not match {}", pattern.as_str());
            self.value_rule(place, "pattern", (Predicate::NoMatch(pattern.clone()), complaint));
        }
        if let Some(Literal { text: name, at }) = &limits.format {
            match formats::checker(name) {
                Some(fits) => {
                    _ = self.value_rule(place, "format", (Predicate::Unfit(fits), format!("is not a valid {name}")))
                }
                None if ["password", "binary"].contains(&name.as_str()) => {}
                None => {
                    let note = Diagnostic::new(Level::Note, *at, format!("the format `{name}` is not checked"));
                    self.diagnostics.push(note.hint(text::suggest(name, formats::names())));
                }
            }
        }
        if let Some(allowed) = &limits.allowed {
            self.value_rule(place, "enum", place.allowed(allowed)?);
        }
        if limits.unique_items {
            self.value_rule(place, "uniqueItems", (Predicate::RepeatsItems, "repeats an item".into()));
        }
        Ok(())
    }

    fn quality(&mut self, rule: &Rule, place: Option<&Place>) -> Result<(), Diagnostic> {
        let condition = |sql: &Literal| {
            let sql_text = crate::check::fill_placeholders(&sql.text, self.object, rule.property.as_deref());
            Condition::new(&sql_text, self.gate.decoder.schema())
                .map_err(|error| Diagnostic::error(sql.at, error.message))
        };
        let filter = rule.filter.as_ref().map(condition).transpose()?;
        let columns = |names: &[String]| names.iter().filter_map(|name| self.object.index_of(name)).collect::<Vec<_>>();
        let info = match (&rule.check, place) {
            (Check::Sensor(_), _) => return Ok(()),
            (Check::Expression(sql), _) => {
                let test = Test::Expression(condition(sql)?);
                self.add(self.info(place, &rule.label, &format!("fails `{}`", sql.text.trim())), test)
            }
            (Check::ForeignKey { from, to }, _) => {
                let (columns, index) = (columns(from), self.gate.foreign_keys.len());
                let info = self.joint_info(&columns, &rule.label, &format!("is not in {}", to.object));
                self.gate.foreign_keys.push(ForeignKey { rule: self.gate.rules.len(), columns, to: to.clone() });
                self.add(info, Test::Refers(index))
            }
            (Check::DuplicateValues(names), _)
                if rule.threshold.allows_none() && rule.severity == Severity::Error && filter.is_none() =>
            {
                self.unique(&columns(names), &rule.label, true)
            }
            (check, Some(place)) if let Some(test) = value_test(check, place, rule)? => {
                self.value_rule(place, &rule.label, test)
            }
            _ => {
                self.gate.table_rules.push(rule.clone());
                return Ok(());
            }
        };
        (info.dimension, info.severity, info.threshold) = (rule.dimension, rule.severity, rule.threshold);
        info.description.clone_from(&rule.description);
        self.gate.rules.last_mut().into_iter().zip(filter).for_each(|(rule, filter)| rule.filter = Some(filter));
        Ok(())
    }
}

/// The predicate of a rule that looks at each value of its property alone.
fn value_test(check: &Check, place: &Place, rule: &Rule) -> Result<Option<(Predicate, String)>, Diagnostic> {
    let tests = match check {
        Check::NullValues => vec![(Predicate::Null, "has no value".to_owned())],
        Check::MissingValues(listed) => {
            // An empty cell is read as null, and a marker that is not of the type is a fault of its own.
            let counts_null = listed.iter().any(|value| value.as_ref().is_none_or(|value| value.text.is_empty()));
            let values: Vec<_> =
                listed.iter().flatten().filter_map(|it| place.literals(std::slice::from_ref(it)).ok()).collect();
            let predicates = [Predicate::among(&values)].into_iter().chain(counts_null.then_some(Predicate::Null));
            vec![(Predicate::Any(predicates.collect()), "counts as missing".to_owned())]
        }
        Check::InvalidValues { valid, pattern } => {
            let mut tests: Vec<_> = valid.iter().map(|values| place.allowed(values)).collect::<Result<_, _>>()?;
            if let Some(pattern) = pattern {
                if place.literals(&[])?.as_string_view_opt().is_none_or(|strings| !strings.is_empty()) {
                    return Err(Diagnostic::error(rule.at, "`pattern` is for properties of type string"));
                }
                tests.push((Predicate::NoMatch(pattern.clone()), format!("does not match {}", pattern.as_str())));
            }
            tests
        }
        Check::Range { minimum, maximum } => {
            let bounds =
                minimum.iter().map(|it| place.bound(it, false)).chain(maximum.iter().map(|it| place.bound(it, true)));
            bounds.collect::<Result<_, _>>()?
        }
        _ => return Ok(None),
    };
    let (predicates, complaints): (Vec<_>, Vec<_>) = tests.into_iter().unzip();
    Ok(Some((Predicate::Any(predicates), complaints.join(", or "))))
}
