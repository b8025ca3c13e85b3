use super::*;
use crate::names::stream_name;

#[test]
fn files_as_people_save_them_give_the_rows_of_the_clean_one() {
    let clean = Drafted::csv("time,flow\n2024-03-25T10:00:00,1.5\n2024-03-25T10:01:00,2\n").rows();
    assert_eq!(clean[0], r#"{"time":"2024-03-25T10:00:00Z","flow":1.5}"#);
    for variant in [
        "\u{feff}time;flow;;\r\n25.03.2024 10:00;1,5;;\r\n25.03.2024 10:01;2;;\r\n;;;\r\n",
        "Flows of March\n\ntime\tflow\n3/25/2024 10:00 AM\t1.5\n\n3/25/2024 10:01 AM\t2",
        "Site,North\nExported,2024-04-01\ntime,flow\nUTC,l/s\n2024-03-25 10:00,1.5\n2024-03-25 10:01,2\n",
        "# a note\n#time  flow\n1711360800   1.5\n# restarted at noon\n1711360860     2\n",
        "sep=|\rtime|flow\r1711360800000|1.5\r1711360860000|2\r",
        "Report,,\ntime,flow,\n2024/03/25 10:00,\"1,5\",\n2024/03/25 10:01,2,\n",
    ] {
        assert_eq!(Drafted::csv(variant).rows(), clean, "{variant:?}");
    }
}

#[test]
fn a_logger_s_rows_of_units_give_units() {
    let drafted = Drafted::csv(
        "\"TOA5\",\"mast\",\"77\"\nTIMESTAMP,RECORD,wind\nTS,RN,m/s\n,,Avg\n\
         2024-03-01 00:00:00,7,1\n2024-03-01 00:10:00,8,NAN\n2024-03-01 00:20:00,9,3\n",
    );
    assert_eq!(drafted.types(), "TIMESTAMP timestamp, RECORD integer, wind number");
    assert_eq!(drafted.property("wind").unit.as_deref(), Some("m/s"));
    assert_eq!(drafted.object.settings.read.rows_after_header, 2);
    assert_eq!(drafted.object.key_names(), ["TIMESTAMP"]);
    assert!(drafted.rows()[1].ends_with(r#""wind":null}"#));
}

#[test]
fn odd_headers() {
    for (text, types) in [
        ("1.5,a\n2.5,b\n", "column_1 number, column_2 string"),
        ("name,city\nAna,Porto\nRui,Faro\n", "name string, city string"),
        ("city\nNew York\nSan Diego\n", "city string"),
        ("level\n1,5\n2,25\n", "level number"),
        (",v,v,_row\n0,1.5,x,a\n1,2.5,y,b\n", "column_1 number, v number, column_3 string, source_row string"),
        ("land,2020,2021\nPT,1.5,2\nES,3,4\n", "land string, 2020 number, 2021 number"),
        ("T1,T2\n1.5,2\n", "T1 number, T2 number"),
        ("a,b\n", "a string, b string"),
    ] {
        let drafted = Drafted::csv(text);
        assert_eq!(drafted.types(), types, "{text:?}");
        assert!(drafted.rows().iter().all(|row| !row.starts_with('!')), "{text:?}");
    }
}

#[test]
fn what_cannot_be_read_says_why() {
    let refusal = |name, bytes: &[u8]| {
        let error = infer(&[file(name, bytes)], &Options::default()).unwrap_err();
        format!("{error} {:?}", error.hint)
    };
    assert!(refusal("t.csv", b"city\nMalm\xf6\n").contains("--encoding"));
    assert!(refusal("t.jsonl", b"{\"a\":1}\n{\"city\":\"Malm\xf6\"}\n").contains("--encoding"));
    assert!(refusal("t.csv", b"\n\n").contains("empty"));
    assert!(refusal("t.json", b"[1, 2]").contains("must be a JSON object"));

    let mut options = Options::default();
    options.read.encoding = Some("windows-1252".into());
    assert_eq!(Drafted::of(file("t.csv", *b"city\nMalm\xf6\n"), &options).rows(), [r#"{"city":"Malmö"}"#]);
}

#[test]
fn streams_get_names_that_need_no_quotes() {
    let names = ["in/Line 3-flow.CSV.gz", "2024.txt", "order.json", "-"].map(stream_name);
    assert_eq!(names, ["line_3_flow", "data_2024", "data_order", "data"]);
}
