use std::sync::atomic::AtomicI64;

use arrow::datatypes::Schema;
use datafusion::common::{DFSchema, NullEquality};
use datafusion::error::Result;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{self, BinaryExpr, Expr, JoinType, LogicalPlan, Operator, ident};
use weir_sql::AsOfJoin;

use super::{Builder, Built, Facts, Traits, name_of, refusal, resolved};
use crate::tree::join::{Held, Join};
use crate::tree::join_index::{Band, Pairing};
use crate::tree::origin::{Offset, Origin, interval, origin};
use crate::tree::reach::Margin;
use crate::tree::rows;

/// Each part of the condition that says that one time comes no later than another.
fn orderings(condition: &Expr) -> Vec<(&Expr, &Expr)> {
    let ordered = |part| match part {
        &Expr::BinaryExpr(BinaryExpr { ref left, op, ref right }) => match op {
            Operator::Lt | Operator::LtEq => vec![(&**left, &**right)],
            Operator::Gt | Operator::GtEq => vec![(&**right, &**left)],
            _ => Vec::new(),
        },
        _ => Vec::new(),
    };
    split_conjunction(condition).into_iter().flat_map(ordered).collect()
}

/// How far apart the condition keeps the two sides' times.
fn bands(condition: Option<&Expr>, left: &Schema, right: &Schema) -> Vec<Band> {
    let of_side = |expr: &Expr, side: &Schema| {
        origin(expr, side)
            .filter(|it| side.field_with_name(&it.column).is_ok_and(|it| rows::is_temporal(it.data_type())))
    };
    // The least that the later expression's column can lie after the earlier one's.
    let apart = |earlier: &Origin, later: &Origin| Offset(earlier.offset.plus(later.offset.reversed()).0, i64::MAX);
    let mut bands = Vec::<Band>::new();
    for (earlier, later) in condition.into_iter().flat_map(orderings) {
        let band = match (
            of_side(earlier, left).zip(of_side(later, right)),
            of_side(later, left).zip(of_side(earlier, right)),
        ) {
            (Some((left, right)), _) => Band { offset: apart(&left, &right), left: left.column, right: right.column },
            (_, Some((left, right))) => {
                Band { offset: apart(&right, &left).reversed(), left: left.column, right: right.column }
            }
            _ => continue,
        };
        match bands.iter_mut().find(|it| (&it.left, &it.right) == (&band.left, &band.right)) {
            Some(same) => same.offset = Offset(same.offset.0.max(band.offset.0), same.offset.1.min(band.offset.1)),
            None => bands.push(band),
        }
    }
    bands
}

/// One input, with its keys as columns.
struct Side {
    built: Built,
    keys: Vec<String>,
}

impl Builder<'_> {
    fn side<'a>(&mut self, plan: &LogicalPlan, keys: impl Iterator<Item = &'a Expr>, needs_key: bool) -> Result<Side> {
        let input = self.node(plan, needs_key)?;
        let keys = keys.map(|key| Ok(("key", input.resolve(key, plan)?))).collect::<Result<_>>()?;
        self.project(input, keys, true).map(|(built, keys)| Side { built, keys })
    }

    /// Where an event must come before another stream's column, as before a shift's end, that stream's rows are periods.
    pub(super) fn note_periods(&mut self, condition: &Expr, schema: &Schema) {
        for (event, end) in orderings(condition).into_iter().filter_map(|(a, b)| name_of(a).zip(name_of(b))) {
            let scan_of = |facts: &Facts| facts.stored.as_ref().map(|(scan, _)| *scan);
            let calendar = scan_of(&self.facts[end]).filter(|scan| Some(*scan) != scan_of(&self.facts[event]));
            if calendar.is_none() || !self.facts[event].is_time || self.facts[end].is_time {
                continue;
            }
            for field in schema.fields() {
                let facts = self.facts_mut(field.name());
                let names_period = rows::is_temporal(field.data_type()) || facts.determined_by.is_none();
                if scan_of(facts) == calendar && names_period {
                    facts.complete_at = Some(ident(end));
                }
            }
        }
    }

    pub(super) fn join(&mut self, plan: &logical_expr::Join, needs_key: bool) -> Result<Built> {
        use JoinType::*;
        if matches!(plan.join_type, Full | LeftMark | RightMark) || plan.null_aware {
            return Err(refusal(match plan.join_type {
                Full => "it has a full join; a left join and a union with an anti join give the same",
                _ => "it has NOT IN, or a subquery inside an OR; NOT EXISTS and UNION can be kept up to date",
            }));
        }
        let mut left = self.side(&plan.left, plan.on.iter().map(|(key, _)| key), needs_key)?;
        let mut right = self.side(&plan.right, plan.on.iter().map(|(_, key)| key), needs_key)?;
        let inputs = [(&**plan.left.schema(), &left.built.visible[..]), (plan.right.schema(), &right.built.visible)];
        let condition = plan.filter.as_ref().map(|filter| resolved(filter, &inputs)).transpose()?;
        let mut visible = match plan.join_type {
            LeftSemi | LeftAnti => left.built.visible.clone(),
            RightSemi | RightAnti => right.built.visible.clone(),
            _ => [&left.built.visible[..], &right.built.visible].concat(),
        };

        // A change on the right is joined again with all that its left rows pair with, so the events go on the left.
        let bands_of = |left: &Side, right: &Side| {
            bands(condition.as_ref(), &left.built.node.schema(), &right.built.node.schema())
        };
        let right_is_in_period = matches!(&bands_of(&left, &right)[..], [start, end] if start.right == end.right);
        let kind = match plan.join_type {
            Inner if right.built.traits.grows && (!left.built.traits.grows || right_is_in_period) => None,
            Right | RightSemi | RightAnti => None,
            kind => Some(kind),
        };
        let kind = kind.unwrap_or_else(|| {
            std::mem::swap(&mut left, &mut right);
            plan.join_type.swap()
        });
        let null_is_a_key = plan.null_equality == NullEquality::NullEqualsNull;
        for (own, other) in left.keys.iter().zip(&right.keys).filter(|_| kind == Inner && !null_is_a_key) {
            self.facts_mut(own).is_required = true;
            self.facts_mut(other).determined_by = Some(vec![own.clone()]);
            visible.iter_mut().filter(|name| *name == other).for_each(|name| name.clone_from(own));
        }
        let (bands, left_keys, right_keys) = (bands_of(&left, &right), left.keys, right.keys);
        let pairing = Pairing { left_keys, right_keys, null_is_a_key, bands, is_as_of: false };
        self.paired(left.built, right.built, kind, pairing, condition, visible)
    }

    pub(super) fn as_of_join(&mut self, plan: &AsOfJoin, needs_key: bool) -> Result<Built> {
        let mut left = self.side(&plan.left, plan.on.iter().map(|(key, _)| key).chain([&plan.left_time]), needs_key)?;
        let mut right = self.side(&plan.right, plan.on.iter().map(|(_, key)| key).chain([&plan.right_time]), false)?;
        let (left_time, right_time) = left.keys.pop().zip(right.keys.pop()).unwrap_or_default();
        if !rows::is_temporal(&left.built.type_of(&left_time)?) {
            return Err(refusal("its as-of join compares something other than times"));
        }
        let offset = match plan.operator {
            Operator::GtEq => Offset(i64::MIN, 0),
            Operator::Gt => Offset(i64::MIN, -1),
            Operator::LtEq => Offset(0, i64::MAX),
            _ => Offset(1, i64::MAX),
        };
        let bands = vec![Band { left: left_time, right: right_time, offset }];
        let pairing =
            Pairing { left_keys: left.keys, right_keys: right.keys, null_is_a_key: false, bands, is_as_of: true };
        let visible = [&left.built.visible[..], &right.built.visible].concat();
        self.paired(left.built, right.built, JoinType::Left, pairing, None, visible)
    }

    fn paired(
        &mut self,
        left: Built,
        right: Built,
        kind: JoinType,
        pairing: Pairing,
        condition: Option<Expr>,
        visible: Vec<String>,
    ) -> Result<Built> {
        let is_temporal = |key: &String| left.type_of(key).is_ok_and(|it| rows::is_temporal(&it));
        let is_timed = !pairing.bands.is_empty() || pairing.left_keys.iter().any(is_temporal);
        if !is_timed && (right.traits.grows || (left.traits.grows && right.traits.is_live)) {
            return Err(refusal(
                "each new record would be joined with a whole history; bound the join in time, as with `b.time between \
                 a.time and a.time + interval '1 hour'`, or make it an as-of join",
            ));
        }
        let (left_schema, right_schema) = (left.node.schema(), right.node.schema());
        let pairs = rows::schema_of(rows::columns_of(&left_schema).chain(rows::columns_of(&right_schema)));
        condition.iter().for_each(|condition| self.note_periods(condition, &pairs));
        let is_one_each = right.key.iter().all(|part| self.is_determined(part, &pairing.right_keys));
        if kind == JoinType::Left {
            let by_keys = (is_one_each && condition.is_none() && !pairing.is_as_of).then(|| pairing.left_keys.clone());
            for field in right_schema.fields() {
                let facts = self.facts_mut(field.name());
                (facts.is_required, facts.determined_by) = (false, by_keys.clone());
            }
        }
        let shows_right = matches!(kind, JoinType::Inner | JoinType::Left);
        let own_rows = (shows_right && !is_one_each && !pairing.is_as_of).then_some(right.key);
        let key = self.minimal([left.key, own_rows.unwrap_or_default()].concat());

        // That nothing pairs with a row is certain once the time in which something could has passed.
        let closing = pairing.bands.iter().find(|band| (1..i64::MAX).contains(&band.offset.1));
        let closing = closing.filter(|_| matches!(kind, JoinType::Left | JoinType::LeftAnti) && right.traits.is_live);
        let ends = closing.map(|band| ident(&band.left) + interval(band.offset.1));
        let ends: Vec<_> = ends.into_iter().chain(right.final_at.filter(|_| shows_right).map(ident)).collect();
        let is_small = (pairing.bands.is_empty() && !right.traits.is_live) || (pairing.is_as_of && !right.traits.grows);
        let node = Join {
            condition: condition
                .map(|it| self.state.create_physical_expr(it, &DFSchema::try_from(pairs.clone())?))
                .transpose()?,
            is_loose: left.traits.is_loose || right.traits.is_loose,
            right_sources: right.traits.sources.clone(),
            held: parking_lot::Mutex::new(if is_small { Held::NotYet } else { Held::Never }),
            margin: AtomicI64::new(Margin::FIRST.0),
            left: left.node,
            right: right.node,
            kind,
            pairing,
            pairs,
        };
        let traits = left.traits.with(Traits { revises: right.traits.is_live, ..right.traits });
        let built = Built { node: Box::new(node), visible, key, final_at: left.final_at, traits };
        ends.into_iter().try_fold(built, |built, end| self.ending_at(built, Some(end)))
    }
}
