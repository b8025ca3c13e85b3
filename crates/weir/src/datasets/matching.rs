//! Says which schema object a DATA argument, or a file, belongs to.

use std::path::Path;

use weir_contract::Object;
use weir_core::{Error, Result, text};

use crate::data::scheme_of;

/// How well a file's name fits an object, worst first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    /// One of its folders has the object's name. A deeper one fits better.
    Folder {
        depth: usize,
    },
    /// `order_lines_2026.csv` fits `order_lines` better than `order`.
    Prefix {
        length: usize,
    },
    Loose,
    Exact,
}

/// Splits `OBJECT=DATA`. An `=` also occurs in paths, as in `day=1/part.csv`, and in addresses.
pub fn split_argument<'a>(argument: &'a str, objects: &[&Object]) -> Result<(Option<usize>, &'a str)> {
    let split = argument.split_once('=').filter(|(name, _)| !name.contains("://") && !Path::new(argument).exists());
    let Some((name, data)) = split else { return Ok((None, argument)) };
    let by_name = objects.iter().position(|object| object.name == name);
    match by_name.or_else(|| objects.iter().position(|object| object.physical_name.as_deref() == Some(name))) {
        Some(place) => Ok((Some(place), data)),
        None if scheme_of(data).is_some() || Path::new(data).is_file() => {
            Err(Error::invalid(format!("there is no schema object `{name}`"))
                .hint(text::suggest(name, objects.iter().map(|object| object.name.as_str()))))
        }
        None => Ok((None, argument)),
    }
}

/// The first `own_count` objects are the contract's own. They win a tie with the rest, and a lone one takes any file.
pub fn object_of(file: &str, objects: &[&Object], own_count: usize) -> Result<usize> {
    let rank = |place: usize| Some((fit(file, objects[place])?, place < own_count));
    let best = (0..objects.len()).filter_map(rank).max();
    let places: Vec<_> = (0..objects.len()).filter(|place| best.is_some() && rank(*place) == best).collect();
    let problem = match places[..] {
        [place] => return Ok(place),
        [] if own_count == 1 => return Ok(0),
        [] => "is not named after any schema object",
        _ => "is named after more than one schema object",
    };
    Err(Error::invalid(format!("{file} {problem}")).hint(advice(objects.iter().copied())))
}

pub fn advice<'a>(objects: impl IntoIterator<Item = &'a Object>) -> String {
    let names: Vec<_> = objects.into_iter().map(|object| &object.name).collect();
    format!("write OBJECT=DATA, or add --object OBJECT; the objects are {}", text::listed(&names, 20))
}

fn fit(file: &str, object: &Object) -> Option<Fit> {
    let (folders, file_name) = file.trim_end_matches('/').rsplit_once('/').unwrap_or(("", file.trim_end_matches('/')));
    let fit_of = |name: &String| {
        let is_stem_of = |file_name: &str, name: &str| {
            file_name.strip_prefix(name).is_some_and(|rest| rest.is_empty() || is_extension(rest))
        };
        let (loose_file, loose_name) = (loosely(file_name), loosely(name));
        if is_stem_of(file_name, name) {
            Some(Fit::Exact)
        } else if is_stem_of(&loose_file, &loose_name) {
            Some(Fit::Loose)
        } else if loose_file.strip_prefix(&loose_name).is_some_and(|rest| !continues_word(&loose_name, rest)) {
            Some(Fit::Prefix { length: loose_name.len() })
        } else {
            let folders = folders.split('/').enumerate().filter(|(_, folder)| loosely(folder) == loose_name);
            folders.last().map(|(depth, _)| Fit::Folder { depth })
        }
    };
    std::iter::once(&object.name).chain(&object.physical_name).filter_map(fit_of).max()
}

/// `.csv` or `.csv.gz`.
fn is_extension(rest: &str) -> bool {
    let (format, compression) = weir_format::Format::of_file(rest);
    rest.starts_with('.')
        && rest.matches('.').count() == usize::from(format.is_some()) + usize::from(compression.is_some())
}

/// `orders2026` starts with the word `orders`; `ordersheet` does not, nor `line12` with `line1`.
fn continues_word(start: &str, rest: &str) -> bool {
    rest.starts_with(char::is_alphabetic) || (rest.starts_with(char::is_numeric) && start.ends_with(char::is_numeric))
}

fn loosely(name: &str) -> String {
    name.to_lowercase().replace([' ', '-'], "_")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_goes_to_the_object_that_its_name_fits_best() {
        let object = |name: &str| Object { name: name.to_owned(), ..Object::default() };
        let farms = Object { physical_name: Some("FARM_MASTER".into()), ..object("farms") };
        let objects = [object("order"), object("order lines"), farms, object("line1"), object("MM"), object("mm")];
        for (file, expected) in [
            ("order.csv.gz", Some(0)),
            ("order2026.csv", Some(0)),
            ("farms/Order-Lines.2026.csv", Some(1)),
            ("farm_master.parquet", Some(2)),
            ("order/farms/day=1/part-0.parquet", Some(2)),
            ("lake/farms/", Some(2)),
            ("mm.csv", Some(5)),
            ("Mm.csv", None),
            ("orderly.csv", None),
            ("line12.csv", None),
        ] {
            assert_eq!(object_of(file, &objects.each_ref(), objects.len()).ok(), expected, "{file}");
        }
    }
}
