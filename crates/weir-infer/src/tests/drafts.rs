use std::time::Duration;

use weir_contract::{Check, DecimalMark, Severity};

use super::*;

#[test]
fn types_keep_what_was_written_and_leave_room_for_tomorrow() {
    let drafted = Drafted::csv(
        "lot,big,huge,rpm,size,ok,none,unit_id\n\
         00417,9007199254740993,99999999999999999999,900,60.0,true,,7\n12345,1,2,1200,61.0,FALSE,,9\n",
    );
    let types = "lot string, big integer, huge integer (i128), rpm number, size number, ok boolean, none string";
    assert_eq!(drafted.types(), format!("{types}, unit_id integer"));
    assert!(drafted.rows()[0].starts_with(r#"{"lot":"00417","big":9007199254740993,"huge":99999999999999999999,"#));
}

#[test]
fn nested_values_are_declared() {
    let lines = r#"{"at":{"x":1.5,"tags":["a"]},"free":{},"mixed":1,"code":"17","gone":null}
                   {"at":{"y":true},"mixed":[2],"code":"18"}"#;
    let drafted = Drafted::of(file("t.jsonl", lines), &Options::default());
    let nested = "at object, at.x number, at.tags array, at.tags[] string, at.y boolean";
    assert_eq!(drafted.types(), format!("{nested}, free object, mixed any, code string, gone any"));
}

#[test]
fn a_stray_cell_is_left_for_check_and_a_habit_is_a_marker() {
    let drafted = Drafted::csv("rpm\n900\nn/a\n1200\n");
    assert_eq!(drafted.rows(), [r#"{"rpm":900.0}"#, "! n/a", r#"{"rpm":1200.0}"#]);
    assert!(drafted.notes.contains("such as `n/a`"));

    let row =
        |at| if at % 4 == 0 { "n/a,-200,-200,NA,999".into() } else { format!("{at},{at}.5,{at}00,PT,{}", 970 + at) };
    let drafted = Drafted::csv(table("a,b,c,land,hpa", 20, row));
    assert_eq!(drafted.rows()[0], r#"{"a":null,"b":null,"c":null,"land":"NA","hpa":999.0}"#);
}

#[test]
fn what_is_ambiguous_names_the_option_that_settles_it() {
    let text = "day,price\n01/02/2024,\"1,234\"\n02/02/2024,\"2,500\"\n";
    let drafted = Drafted::csv(text);
    assert!(drafted.notes.contains("--month-first") && drafted.notes.contains("--decimal comma"), "{}", drafted.notes);
    assert_eq!(drafted.rows()[0], r#"{"day":"2024-02-01","price":1234.0}"#);

    let mut options = Options { day_first: Some(false), ..Options::default() };
    options.read.decimal = Some(DecimalMark::Comma);
    let drafted = Drafted::of(file("t.csv", text), &options);
    assert!(!drafted.notes.contains("Ambiguous"));
    assert_eq!(drafted.rows()[0], r#"{"day":"2024-01-02","price":1.234}"#);

    let drafted = Drafted::csv("from;to;a;b\n01/02/2024;01/25/2024;1.234;0,5\n");
    assert!(!drafted.notes.contains("Ambiguous"), "other columns settle both");
    assert_eq!(drafted.rows(), [r#"{"from":"2024-01-02","to":"2024-01-25","a":1234.0,"b":0.5}"#]);
}

#[test]
fn a_split_time_is_joined_and_its_direction_found() {
    let drafted = Drafted::csv(table("#YY MM DD hh mm wind", 4, |at| format!("2024 03 01 09 {}0 MM", 5 - at)));
    assert_eq!(drafted.rows()[0], r#"{"observed_at":"2024-03-01T09:50:00Z","wind":null}"#);
    assert!(drafted.object.settings.read.newest_first && drafted.notes.contains("--timezone"));
    assert_eq!(drafted.object.settings.every, Some(Duration::from_secs(600)));

    let options = Options { zone: "+01:00".parse().ok(), ..Options::default() };
    let drafted = Drafted::of(file("t.csv", "Date;Time\n25/03/2024;18.00.00\n"), &options);
    assert_eq!(drafted.rows(), [r#"{"observed_at":"2024-03-25T17:00:00Z"}"#]);
    assert!(!drafted.notes.contains("--timezone"));
}

#[test]
fn keys_are_those_that_tomorrow_will_keep() {
    let key = |header, row: &dyn Fn(usize) -> String| Drafted::csv(table(header, 40, row)).object.key_names().join(" ");
    assert_eq!(key("device,t,v", &|at| format!("a,{},1", minute(at))), "device t", "one device today");
    assert_eq!(key("device,t,v", &|at| format!("d{at},{},1", minute(0))), "device t", "each device once");
    assert_eq!(key("who,t,v", &|at| format!("d{},{},1", at % 4, minute(at / 4))), "who t");
    assert_eq!(key("site,metric,t", &|at| format!("s{},m{},{}", at % 2, at / 2 % 2, minute(at / 4))), "site metric t");
    assert_eq!(key("order_id,shop_id,t", &|at| format!("{at},{},{}", at % 3, minute(at * at))), "order_id");
    assert_eq!(key("order_id,line_no", &|at| format!("{},{}", at / 2, at % 2)), "order_id line_no");
    assert_eq!(key("id,v", &|at| format!("{at},x")), "", "a row counter");
    assert_eq!(key("t,v", &|at| format!("{},x", minute(at * at))), "", "events that never met by chance");
}

#[test]
fn a_key_that_the_file_breaks_only_warns() {
    let drafted = Drafted::csv(table("t,v", 40, |at| format!("{},{}", minute(at.min(38)), at * 7 % 23)));
    assert!(drafted.object.key.is_empty());
    assert!(drafted.object.rules.iter().any(|rule| rule.check == Check::DuplicateValues(vec!["t".into()])));
    assert!(drafted.object.rules.iter().all(|rule| rule.severity == Severity::Warning));
    assert_eq!(drafted.object.properties.iter().map(|it| it.required).collect::<Vec<_>>(), [true, false]);
}

#[test]
fn ranges_have_margins_and_totals_have_none() {
    let row = |at| format!("{},{},{}", 20 + at * 7 % 11, at * 3, ["on", "off"][at % 2]);
    let rules = Drafted::csv(table("heat,total,state", 40, row)).object.rules;
    let [range, enumeration] = &rules[..] else { panic!("{rules:?}") };
    let Check::Range { minimum: Some(least), maximum: Some(most) } = &range.check else { panic!("{range:?}") };
    assert_eq!([&least.value.text, &most.value.text], ["0", "50"]);
    assert!(matches!(&enumeration.check, Check::InvalidValues { valid: Some(valid), .. } if valid.len() == 2));
}

#[test]
fn a_file_beyond_the_sample_is_still_tried_whole() {
    // Long notes fill the sample with few rows. Each device is seen three times, far apart.
    let (devices, note) = (6000, "x".repeat(2000));
    let row = |at: usize| {
        let value = if at == 9 { "NULL".to_owned() } else { (at % 50).to_string() };
        format!("d{},{},{value},{note}", at % devices, minute(at / devices))
    };
    let drafted = Drafted::csv(table("device,t,v,note", devices * 3, row));
    assert!(drafted.notes.contains("sample"), "{}", drafted.notes);
    assert_eq!(drafted.object.key_names(), ["device", "t"]);
    assert_eq!(drafted.object.settings.every, Some(Duration::from_secs(60)));
    assert_eq!(drafted.object.settings.read.missing, ["NULL"]);
}

#[test]
fn a_wide_table_becomes_a_reading_a_row() {
    let text = table("t,inlet,outlet", 3, |at| format!("{},{at}.5,-9999", minute(at)));
    let drafted = Drafted::of(file("t.csv", text), &Options { unpivot: true, ..Options::default() });
    assert_eq!(drafted.object.key_names(), ["sensor", "t"]);
    let reading = |rest| format!(r#"{{"t":"2024-03-01T00:00:00Z","sensor":{rest}}}"#);
    assert_eq!(drafted.rows()[..2], [r#""inlet","value":0.5"#, r#""outlet","value":null"#].map(reading));
}
