//! SQL DDL, as people write it and as databases dump it.

mod checks;
mod statements;

use std::collections::HashMap;

use sqlparser::ast::{
    AlterColumnOperation, AlterTableOperation, ArrayElemTypeDef, ColumnDef, ColumnOption, CommentDef, CommentObject,
    CreateTable, CreateTableOptions, DataType, EnumMember, Expr, ForeignKeyConstraint, Ident, IndexColumn, ObjectName,
    SqlOption, Statement, TableConstraint, UserDefinedTypeRepresentation,
};
use weir_contract::{Check, Object, Property, Reference, Rule, Type};
use weir_core::{Result, text};

use super::columns::NUMBER;
use super::expansion::Budget;
use super::finish::property_name;
use crate::constraints::{add_rule, literal, rule};
use crate::notes::Notes;
use crate::sql::condition::rewrite;
use crate::sql::find_column;
use crate::sql::types::{Database, property_of};

pub(super) fn objects(text: &str, notes: &mut Notes) -> Result<Vec<Object>> {
    let dump = statements::parse(text)?;
    for (place, cause) in &dump.failures {
        notes.add(place, format!("a statement that cannot be parsed is left out: {}", text::clipped(cause)));
    }
    dump.skipped.iter().for_each(|(place, start)| notes.left_out(place, format!("`{start}`")));
    let mut schema = Schema {
        database: dump.database,
        notes,
        budget: Budget::default(),
        objects: Vec::new(),
        names: Vec::new(),
        own_types: HashMap::new(),
        foreign_keys: Vec::new(),
    };
    for (place, statement) in &dump.statements {
        if schema.statement(statement).is_none() {
            schema.notes.add(place, "a statement about something that is not defined here is left out");
        }
        schema.budget.spend(0, 0)?;
    }
    for (table, from, key) in std::mem::take(&mut schema.foreign_keys) {
        schema.foreign_key(table, from, key);
    }
    Ok(schema.objects)
}

struct Schema<'a> {
    database: Database,
    notes: &'a mut Notes,
    budget: Budget,
    objects: Vec<Object>,
    /// The qualified name of each object's table.
    names: Vec<Vec<String>>,
    /// Enumerations and domains, with the domains' constraints.
    own_types: HashMap<String, (Property, &'a [TableConstraint])>,
    /// These wait until every table is known.
    foreign_keys: Vec<(usize, Vec<String>, &'a ForeignKeyConstraint)>,
}

fn parts(name: &ObjectName) -> Vec<String> {
    name.0.iter().filter_map(|part| Some(part.as_ident()?.value.clone())).collect()
}

fn type_key(name: &ObjectName) -> String {
    parts(name).pop().unwrap_or_default().to_lowercase()
}

fn one_of<'a>(labels: impl Iterator<Item = &'a String>) -> Property {
    let mut property = Property::new("", Type::String);
    property.limits.allowed = Some(labels.map(literal).collect());
    property
}

impl<'a> Schema<'a> {
    /// `None` if the statement names a table or column that is not known.
    fn statement(&mut self, statement: &'a Statement) -> Option<()> {
        match statement {
            Statement::CreateTable(table) => self.create_table(table),
            Statement::AlterTable(alter) => {
                let table = self.table(&parts(&alter.name))?;
                alter.operations.iter().for_each(|operation| self.alter(table, operation));
            }
            Statement::CreateIndex(index) => {
                let table = self.table(&parts(&index.table_name))?;
                self.unique(table, &index.columns, index.predicate.as_ref());
            }
            Statement::CreateType { name, representation: Some(UserDefinedTypeRepresentation::Enum { labels }) } => {
                self.own_types.insert(type_key(name), (one_of(labels.iter().map(|label| &label.value)), &[]));
            }
            Statement::CreateDomain(domain) => {
                let base = self.typed(&domain.data_type, &domain.name.to_string());
                self.own_types.insert(type_key(&domain.name), (base, &domain.constraints));
            }
            Statement::Comment { object_type, object_name, comment, .. } => {
                let mut name = parts(object_name);
                let column = name.pop_if(|_| *object_type == CommentObject::Column);
                let table = self.table(&name)?;
                match column {
                    Some(column) => self.column_mut(table, &column)?.description = comment.clone(),
                    None => self.objects[table].description = comment.clone(),
                }
            }
            _ => return None,
        }
        Some(())
    }

    /// The table with this name, where either side may leave out the schema.
    fn table(&self, name: &[String]) -> Option<usize> {
        let agrees =
            |known: &Vec<String>| known.iter().rev().zip(name.iter().rev()).all(|(a, b)| a.eq_ignore_ascii_case(b));
        self.names.iter().position(|known| known == name).or_else(|| self.names.iter().position(agrees))
    }

    fn column_mut(&mut self, table: usize, written: &str) -> Option<&mut Property> {
        let object = &mut self.objects[table];
        let index = object.index_of(&find_column(object, written)?.name)?;
        Some(&mut object.properties[index])
    }

    fn column_names<'i>(&self, table: usize, written: impl IntoIterator<Item = &'i Ident>) -> Option<Vec<String>> {
        written.into_iter().map(|name| Some(find_column(&self.objects[table], &name.value)?.name.clone())).collect()
    }

    fn indexed(&self, table: usize, columns: &[IndexColumn]) -> Option<Vec<String>> {
        let written =
            columns.iter().map(|it| if let Expr::Identifier(name) = &it.column.expr { Some(name) } else { None });
        self.column_names(table, written.collect::<Option<Vec<_>>>()?).filter(|names| !names.is_empty())
    }

    fn create_table(&mut self, definition: &'a CreateTable) {
        let qualified = parts(&definition.name);
        let short = qualified.last().cloned().unwrap_or_default();
        if self.names.contains(&qualified) {
            return self.notes.left_out(&short, "a second definition of the table");
        }
        if definition.query.is_some()
            || definition.like.is_some()
            || definition.inherits.is_some()
            || definition.columns.is_empty()
        {
            self.notes.left_out(&short, "what the table takes from a query or another table");
        }
        let options =
            if let CreateTableOptions::Plain(options) = &definition.table_options { &options[..] } else { &[] };
        let mut comments =
            options.iter().filter_map(|it| if let SqlOption::Comment(it) = it { Some(it) } else { None });
        let description = (comments.next().or(definition.comment.as_ref()))
            .map(|(CommentDef::WithEq(text) | CommentDef::WithoutEq(text))| text.clone());
        let mut object = Object { name: short, description, ..Object::default() };
        if self.objects.iter().any(|other| other.name == object.name) {
            object.physical_name = Some(std::mem::replace(&mut object.name, qualified.join("_")));
        }
        self.objects.push(object);
        self.names.push(qualified);

        let table = self.objects.len() - 1;
        // A column's CHECK may name a later column.
        definition.columns.iter().for_each(|column| self.declare(table, column));
        definition.columns.iter().for_each(|column| self.column_options(table, column));
        definition.constraints.iter().for_each(|constraint| self.constraint(table, constraint, None));
    }

    fn declare(&mut self, table: usize, column: &ColumnDef) {
        let name = column.name.value.clone();
        let typed = self.typed(&column.data_type, &format!("{}.{name}", self.objects[table].name));
        self.objects[table].properties.push(Property { name, ..typed });
    }

    fn typed(&mut self, data_type: &DataType, place: &str) -> Property {
        match data_type {
            DataType::Unspecified => Property::new("", Type::Any),
            DataType::Enum(members, _) => {
                one_of(members.iter().map(|(EnumMember::Name(name) | EnumMember::NamedValue(name, _))| name))
            }
            DataType::Array(ArrayElemTypeDef::SquareBracket(item, _) | ArrayElemTypeDef::AngleBracket(item)) => {
                Property::new("", Type::Array(Box::new(self.typed(item, place))))
            }
            DataType::Custom(name, _) if self.own_types.contains_key(&type_key(name)) => {
                let own = &self.own_types[&type_key(name)].0;
                // Once the budget is spent, the import fails after this statement.
                self.budget.spend_on(own).map_or_else(|_| Property::default(), |()| own.clone())
            }
            _ => {
                let name = data_type.to_string();
                let known = property_of(&name, self.database);
                let is_exact = ["DEC", "NUM"].iter().any(|start| name.to_uppercase().starts_with(start));
                match &known {
                    None => self.notes.add(place, format!("the type `{name}` is not known, so it takes any value")),
                    Some(known) if is_exact && known.data_type == NUMBER => {
                        self.notes.add(place, "a decimal without a precision of 38 or less becomes a 64-bit number");
                    }
                    Some(_) => {}
                }
                known.unwrap_or_else(|| Property::new("", Type::Any))
            }
        }
    }

    fn column_options(&mut self, table: usize, column: &'a ColumnDef) {
        let name = &column.name.value;
        if let DataType::Custom(own, _) = &column.data_type {
            let constraints = self.own_types.get(&type_key(own)).map_or(&[][..], |(_, constraints)| constraints);
            constraints.iter().for_each(|constraint| self.constraint(table, constraint, Some(name)));
        }
        for option in &column.options {
            let object = &mut self.objects[table];
            let Some(index) = object.index_of(name) else { return };
            let place = format!("{}.{name}", object.name);
            match &option.option {
                ColumnOption::Null => {}
                ColumnOption::NotNull => object.properties[index].required = true,
                ColumnOption::PrimaryKey(_) => object.key = vec![index],
                ColumnOption::Unique(_) => object.properties[index].unique = true,
                ColumnOption::Comment(text) => object.properties[index].description = Some(text.clone()),
                ColumnOption::ForeignKey(key) => self.foreign_keys.push((table, vec![name.clone()], key)),
                ColumnOption::Check(check) => {
                    let label = option.name.as_ref().or(check.name.as_ref()).map(|it| it.value.as_str());
                    checks::add(object, label, &check.expr, None, self.notes);
                }
                ColumnOption::Default(value) if value.to_string() == "NULL" => {}
                ColumnOption::Default(_) => self.notes.left_out(&place, "a default"),
                other => self.notes.left_out(&place, format!("`{other}`")),
            }
        }
    }

    fn constraint(&mut self, table: usize, constraint: &'a TableConstraint, value: Option<&str>) {
        let is_kept = match constraint {
            TableConstraint::PrimaryKey(key) => self.indexed(table, &key.columns).map(|names| {
                let object = &mut self.objects[table];
                object.key = names.iter().filter_map(|name| object.index_of(name)).collect();
            }),
            TableConstraint::Unique(unique) => return self.unique(table, &unique.columns, None),
            TableConstraint::ForeignKey(key) => {
                self.column_names(table, &key.columns).map(|from| self.foreign_keys.push((table, from, key)))
            }
            TableConstraint::Check(check) => {
                let label = check.name.as_ref().map(|name| name.value.as_str());
                return checks::add(&mut self.objects[table], label, &check.expr, value, self.notes);
            }
            _ => None,
        };
        if is_kept.is_none() {
            self.notes.left_out(&self.objects[table].name, format!("`{constraint}`"));
        }
    }

    fn unique(&mut self, table: usize, columns: &[IndexColumn], predicate: Option<&Expr>) {
        let names = self.indexed(table, columns);
        let object = &mut self.objects[table];
        let filter = predicate.map(|it| rewrite(it, &mut |name| Some(property_name(&find_column(object, name)?.name))));
        let (Some(names), None | Some(Some(_))) = (names, &filter) else {
            return self.notes.left_out(&object.name, "a unique index on an expression");
        };
        let only = names.first().filter(|_| names.len() == 1).cloned();
        let unique = rule(only.as_deref(), Check::DuplicateValues(names));
        add_rule(object, Rule { filter: filter.flatten().map(literal), ..unique });
    }

    fn alter(&mut self, table: usize, operation: &'a AlterTableOperation) {
        use AlterColumnOperation::{DropNotNull, SetNotNull};
        let is_kept = match operation {
            AlterTableOperation::AddConstraint { constraint, .. } => return self.constraint(table, constraint, None),
            AlterTableOperation::AddColumn { column_def, .. } => {
                self.declare(table, column_def);
                return self.column_options(table, column_def);
            }
            AlterTableOperation::AlterColumn { column_name, op: op @ (SetNotNull | DropNotNull) } => {
                self.column_mut(table, &column_name.value).map(|column| column.required = *op == SetNotNull)
            }
            _ => None,
        };
        if is_kept.is_none() {
            self.notes.left_out(&self.objects[table].name, format!("`{operation}`"));
        }
    }

    fn foreign_key(&mut self, table: usize, from: Vec<String>, key: &ForeignKeyConstraint) {
        let name = parts(&key.foreign_table);
        let (object, properties) = match self.table(&name) {
            Some(target) if key.referred_columns.is_empty() => (
                self.objects[target].name.clone(),
                self.objects[target].key_names().into_iter().map(str::to_owned).collect(),
            ),
            Some(target) => (
                self.objects[target].name.clone(),
                self.column_names(target, &key.referred_columns).unwrap_or_default(),
            ),
            None => (name.join("."), Vec::new()),
        };
        if key.on_delete.is_some() || key.on_update.is_some() {
            self.notes.left_out(&self.objects[table].name, "what a foreign key does on a delete or an update");
        }
        let only = from.first().filter(|_| from.len() == 1).cloned();
        let check = Check::ForeignKey { from, to: Reference { file: None, object, properties } };
        self.objects[table].rules.push(rule(only.as_deref(), check));
    }
}
