//! Files as loggers, agencies and people wrote them go through `infer`, `check` and `push` with no editing.

use serde_json::{Value, json};

use crate::corpus;
use crate::support::*;

const COMPASS: &str = "Compass_PTR_W_311_ClimaVue50_15min.dat";

/// A server whose stream `t` holds the file.
struct Loaded {
    project: Project,
    draft: String,
}

impl Loaded {
    fn new(name: &str, rows: u64) -> Self {
        let (mut project, file) = (Project::new(), corpus(&format!("real/{name}")));
        let file = file.to_str().unwrap();
        let draft = project.run(&["infer", file, "--name", "t"]).expect(0).out;
        project.write("t.odcs.yaml", &draft);
        let report = project.run(&["check", "t.odcs.yaml", file, "--format", "json"]).expect(0).json();
        assert_eq!([&report["rows"], &report["bad_rows"]], [rows, 0]);
        project.start();
        assert_eq!(counts(&project.run(&["push", "t", file, "--format", "json"]).expect(0).json()), [rows, 0, 0]);
        Self { project, draft }
    }

    #[track_caller]
    fn has(&self, expressions: &str, expected: Value) {
        assert_eq!(self.project.sql(&format!("select {expressions} from t"))[0], expected, "{expressions}");
    }

    #[track_caller]
    fn spans(&self, time: &str, first: &str, last: &str, distinct: u64) {
        self.has(&format!("min({time}), max({time}), count(distinct {time})"), json!([first, last, distinct]));
    }

    /// The least, the greatest and the mean, to four places.
    #[track_caller]
    fn measures(&self, column: &str, expected: [f64; 3]) {
        self.has(&["min", "max", "avg"].map(|it| format!("round({it}(\"{column}\"), 4)")).join(", "), json!(expected));
    }

    /// In the columns that the contract declares.
    fn nulls(&self) -> usize {
        let rows = self.project.run(&["sql", "select * from t", "--format", "json"]).expect(0).json();
        let cells = rows.as_array().unwrap().iter().flat_map(|row| row.as_object().unwrap());
        cells.filter(|(name, value)| !name.starts_with('_') && value.is_null()).count()
    }

    #[track_caller]
    fn says(&self, texts: &[&str]) {
        texts.iter().for_each(|text| assert!(self.draft.contains(text), "no `{text}` in\n{}", self.draft));
    }
}

#[test]
fn a_machine_s_temperature_with_a_repeated_hour() {
    let file = Loaded::new("machine_temperature_system_failure.csv", 22_695);
    file.says(&["every: 5m", "duplicateValues", "in 12 rows"]);
    file.spans("\"timestamp\"", "2013-12-02T21:15:00Z", "2014-02-19T15:25:00Z", 22_695 - 12);
    file.measures("value", [2.0847, 108.5105, 85.9265]);
}

#[test]
fn air_quality_with_decimal_commas_and_a_marker_in_two_spellings() {
    let file = Loaded::new("AirQualityUCI.csv", 9_357);
    file.says(&["every: 1h", "primaryKey"]);
    file.spans("observed_at", "2004-03-10T18:00:00Z", "2005-04-04T14:00:00Z", 9_357);
    file.measures("CO(GT)", [0.1, 11.9, 2.1527]);
    file.measures("T", [-1.9, 44.6, 18.3178]);
    assert_eq!(file.nulls(), 16_701);
}

#[test]
fn a_buoy_that_writes_newest_first() {
    let file = Loaded::new("44013.txt", 6_508);
    file.says(&["every: 10m", "newestFirst: true", "unit: m/s", "primaryKey"]);
    file.spans("observed_at", "2022-04-21T00:00:00Z", "2022-06-05T13:00:00Z", 6_508);
    file.measures("WSPD", [0.0, 15.0, 4.812]);
    file.measures("PRES", [1000.0, 1036.2, 1018.2473]);
    assert_eq!(file.nulls(), 52_614);
}

#[test]
fn a_logger_with_four_header_lines() {
    let file = Loaded::new(COMPASS, 2_612);
    file.says(&["every: 15m", "unit: Deg C", "Took TIMESTAMP for the key"]);
    file.spans("\"TIMESTAMP\"", "2023-08-06T00:00:00Z", "2023-09-02T04:45:00Z", 2_612);
    file.has("min(\"AirT_C_TMx\"), count(distinct \"CVMeta\")", json!(["2023-08-05T23:57:00Z", 1]));
    file.measures("AirT_C_Avg", [9.47, 31.13, 20.3059]);
    file.measures("RH", [57.7, 100.0, 89.5373]);
    assert_eq!(file.nulls(), 0);
}

#[test]
fn a_draft_from_the_logger_s_first_day_accepts_the_month() {
    let (project, month) = (Project::new(), corpus(&format!("real/{COMPASS}")));
    let text = std::fs::read_to_string(&month).unwrap();
    project.write("day.dat", text.split_inclusive('\n').take(4 + 96).collect::<String>());
    project.write("day.odcs.yaml", project.run(&["infer", "day.dat"]).expect(0).out);
    let report = project.run(&["check", "day.odcs.yaml", month.to_str().unwrap(), "--format", "json"]).expect(0).json();
    assert_eq!([&report["rows"], &report["bad_rows"]], [2_612, 0]);
}

#[test]
fn vessels_that_report_when_they_like() {
    let file = Loaded::new("NYHarbor_2020_06_30_first_hour.csv", 8_689);
    file.says(&["series: [MMSI]", "duplicateValues", "in 2 rows"]);
    file.has("min(\"BaseDateTime\"), max(\"BaseDateTime\")", json!(["2020-06-30T00:00:00Z", "2020-06-30T00:59:59Z"]));
    file.has("count(distinct mmsi), count(*) filter (where heading = 511)", json!([295, 3_606]));
    file.has("count(*) filter (where cog < 0), count(*) filter (where imo = 'IMO0000000')", json!([4_463, 664]));
    file.measures("SOG", [0.0, 38.5, 2.3959]);
    assert_eq!(file.nulls(), 25_242);
}

#[test]
fn a_river_with_qualifiers_and_two_markers() {
    let file = Loaded::new("BlackSmithFork2015.csv", 12_816);
    file.says(&["every: 15m", "primaryKey"]);
    file.spans("\"datetime\"", "2015-08-20T12:00:00Z", "2015-12-31T23:45:00Z", 12_816);
    let labelled = ["temp", "cond", "ph", "do", "turb", "stage"].map(|sensor| format!("count({sensor}_qual)"));
    file.has(&labelled.join(", "), json!([115, 230, 570, 116, 6, 1]));
    file.measures("temp", [0.0, 21.84, 9.916]);
    assert_eq!(file.nulls(), 984 + 6 * 12_816 - (115 + 230 + 570 + 116 + 6 + 1));
}

#[test]
fn a_workbook_with_a_date_column_and_a_time_column() {
    let file = Loaded::new("ExampleCont1.xlsx", 927);
    file.says(&["every: 10s", "primaryKey"]);
    file.spans("observed_at", "2024-08-14T13:56:33Z", "2024-08-14T16:30:53Z", 927);
    file.measures("Water_Temp_C", [24.029, 28.274, 25.8057]);
    file.measures("pH_SU", [6.72, 7.23, 6.8562]);
}
