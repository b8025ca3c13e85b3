//! Changes to an object's key, and to its `weir` settings.

use super::properties::{Paths, missing_markers};
use super::{Breaks, Log};
use crate::{DecimalMark, Link, Mode, Object, ReadOptions, Settings, Unknown};

pub(super) fn compare(old: &Object, new: &Object, paths: &Paths, log: &mut Log) {
    let renamed = |names: &[String]| names.iter().map(|it| paths.get(it).unwrap_or(it).clone()).collect::<Vec<_>>();
    let key = |object: &Object| object.key_names().into_iter().map(str::to_owned).collect::<Vec<_>>();
    let breaks = match (old.key.is_empty(), new.key.is_empty()) {
        (true, _) => Breaks::Producers,
        (_, true) => Breaks::Consumers,
        _ => Breaks::Both,
    };
    log.list("the key", &renamed(&key(old)), &key(new), breaks);

    let (old, new) = (&old.settings, &new.settings);
    let mode = |mode| Some(if mode == Mode::Upsert { "upsert" } else { "append" });
    log.setting("`mode`", mode(old.mode), mode(new.mode), Breaks::Both);
    log.list("`version`", &renamed(old.version.as_slice()), new.version.as_slice(), Breaks::Both);
    log.limit("`strict`", Some(old.strict), Some(new.strict), old.strict);
    log.setting("`partitions`", old.partitions.or(Some(1)), new.partitions.or(Some(1)), Breaks::Consumers);
    log.list("`partitionBy`", &renamed(&old.partition_by), &new.partition_by, Breaks::Consumers);
    for (what, old, new) in
        [("`time`", old.time.as_slice(), new.time.as_slice()), ("`series`", &old.series, &new.series)]
    {
        log.list(what, &renamed(old), new, if old.is_empty() { Breaks::Nobody } else { Breaks::Consumers });
    }
    let (old_period, new_period) = (old.every.map(humantime::Duration::from), new.every.map(humantime::Duration::from));
    log.setting("`every`", old_period, new_period, Breaks::Nobody);
    let deletes_more = new.retention.is_some_and(|new| old.retention.is_none_or(|old| new < old));
    let breaks = if deletes_more { Breaks::Consumers } else { Breaks::Nobody };
    log.setting("`retention`", old.retention, new.retention, breaks);
    log.setting("`archiveAfter`", old.archive_after, new.archive_after, Breaks::Nobody);
    log.setting("`stage`", old.stage.as_ref(), new.stage.as_ref(), Breaks::Nobody);
    let [was, is] = [old, new].map(|it| crate::write::watch_text(&it.watch));
    log.setting("how it is watched", was, is, Breaks::Nobody);
    let breaks = if new.partner.is_some() { Breaks::Producers } else { Breaks::Nobody };
    log.list("`partner`", &renamed(old.partner.as_slice()), new.partner.as_slice(), breaks);
    let [was, is] = [old, new].map(|it| crate::write::deliveries_text(&it.deliveries));
    log.setting("`deliveries`", was, is, Breaks::Nobody);
    links(old, new, paths, log);
    read_options(&old.read, &new.read, log);
}

fn links(old: &Settings, new: &Settings, paths: &Paths, log: &mut Log) {
    let renamed = |link: &Link| Link { id: paths.get(&link.id).unwrap_or(&link.id).clone(), ..link.clone() };
    let shown = |link: Link| format!("{} {}", link.entity_type, link.entity_id(&format!("{{{}}}", link.id)));
    let mut compare = |what, was: Option<&Link>, is: Option<&Link>, refuses: bool| {
        let breaks = match (was, refuses) {
            (None, false) => Breaks::Nobody,
            (None, true) => Breaks::Producers,
            (Some(_), false) => Breaks::Consumers,
            (Some(_), true) => Breaks::Both,
        };
        log.setting(what, was.map(renamed).map(shown), is.cloned().map(shown), breaks);
    };
    let [was, is] = [old, new].map(|it| it.context.as_ref());
    let refuses = is.is_some_and(|it| it.unknown == Unknown::Quarantine);
    compare("`entity`", old.entity.as_ref(), new.entity.as_ref(), false);
    compare("`context`", was.map(|it| &it.link), is.map(|it| &it.link), refuses);
    if let Some((was, is)) = was.zip(is) {
        let breaks = if refuses { Breaks::Producers } else { Breaks::Nobody };
        log.setting("`context.unknown`", Some(was.unknown.name()), Some(is.unknown.name()), breaks);
    }
}

fn read_options(old: &ReadOptions, new: &ReadOptions, log: &mut Log) {
    let detectable = |options: &ReadOptions| {
        [
            ("`read.format`", options.format.clone()),
            ("`read.delimiter`", options.delimiter.map(|byte| byte.escape_ascii().to_string())),
            ("`read.decimal`", options.decimal.map(|mark| if mark == DecimalMark::Comma { "," } else { "." }.into())),
            ("`read.encoding`", options.encoding.clone()),
        ]
    };
    for ((what, old), (_, new)) in detectable(old).into_iter().zip(detectable(new)) {
        // What is unset is worked out from each file, so the files that were read still are.
        let breaks = if new.is_none() { Breaks::Nobody } else { Breaks::Producers };
        log.setting(what, old, new, breaks);
    }
    log.setting("`read.rowsAfterHeader`", Some(old.rows_after_header), Some(new.rows_after_header), Breaks::Producers);
    log.list("`read.columns`", &old.columns, &new.columns, Breaks::Producers);
    let breaks = if old.comment.is_none() { Breaks::Nobody } else { Breaks::Producers };
    log.setting("`read.comment`", old.comment.as_ref(), new.comment.as_ref(), breaks);
    log.setting("`read.sheet`", old.sheet.as_ref(), new.sheet.as_ref(), Breaks::Producers);
    log.setting("`read.newestFirst`", Some(old.newest_first), Some(new.newest_first), Breaks::Producers);
    missing_markers(&old.missing, &new.missing, log);
}
