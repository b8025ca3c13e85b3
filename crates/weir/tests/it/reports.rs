//! The forms of a check's report.

use crate::support::*;

const FORMATS: [&str; 4] = ["text", "json", "junit", "html"];
const ID: &str = "{name: id, logicalType: string, primaryKey: true}";

fn project_with(properties: &[&str], data: &str) -> Project {
    let project = Project::new();
    project.write("t.odcs.yaml", contract("t", "1.2.0", "", properties));
    project.write("t.csv", data);
    project
}

fn report(project: &Project, format: &str) -> Ran {
    project.run(&["check", "t.odcs.yaml", "t.csv", "--format", format, "--bad-rows", "bad.csv"])
}

#[test]
fn the_terminal_report_says_each_thing_once_and_the_worst_first() {
    let properties = [ID, "{name: n, logicalType: number, required: true, logicalTypeOptions: {maximum: 5}}"];
    let project = project_with(&properties, "id,n\na,1\nb,\nc,7.5\nd,8.5\ne,x\na,1\n");
    let expected = "\
FAIL  n is above the maximum, 5 (2 rows) [maximum]
      row 3: `7.5`, row 4: `8.5`
FAIL  id repeats an earlier row (1 row) [primaryKey]
      row 6: `a`
FAIL  n is not of type number (1 row) [type]
      row 5: `x`
FAIL  n has no value (1 row) [required]
      row 2

FAIL  The data does not meet its contract.
      6 rows: 1 good, 5 bad. 7 rules: 4 failed, 3 passed.
      completeness 91.666%, uniqueness 83.333%, validity 75%
";
    assert_eq!(report(&project, "text").expect(1).out, expected);
}

#[test]
fn a_composite_key_is_shown_as_its_values() {
    let project = project_with(&[ID, "{name: n, logicalType: integer, primaryKey: true}"], "id,n\na,1\na,1\n");
    report(&project, "text").expect(1).says("row 2: `a, 1`");
}

#[test]
fn a_rule_that_was_not_checked_is_never_a_pass() {
    let rules = "{name: n, logicalType: number, quality: [\
        {id: foreign, type: custom, engine: soda, implementation: x}, \
        {id: broken, type: sql, query: 'select nothing from t', mustBe: 0}, \
        {metric: nullValues, mustBe: 0, severity: warning}, {metric: nullValues, mustBeLessThan: 9}]}";
    let project = project_with(&[ID, rules], "id,n\na,\n");
    let xml = report(&project, "junit").expect(2).says(r#"failures="0" errors="1""#).out;
    let case = |name: &str| xml.split("<testcase ").find(|it| it.starts_with(&format!("name=\"{name}\""))).unwrap();
    assert!(case("n: foreign").contains("<skipped") && case("n: broken").contains("<error"), "{xml}");
    assert!(case("n: nullValues").contains("warning: n has no value (1 row)"), "{xml}");
    assert!(!case("n: nullValues (2)").contains("warning"), "{xml}");
    let page = report(&project, "html").expect(2).says("could not be completed").says(">Not checked<").out;
    assert_eq!(page.matches(">not measured<").count(), 3, "{page}");
}

#[test]
fn an_object_with_no_data_is_a_skipped_test() {
    let project = project_with(&[ID], "id\na\n");
    project.write("t.odcs.yaml", project.read("t.odcs.yaml") + "  - {name: other, properties: [{name: id}]}\n");
    report(&project, "junit").expect(0).says(r#"<testsuite name="other" tests="1" skipped="1""#);
}

#[test]
fn what_users_wrote_stays_text() {
    let column = "{name: '<b>n</b>', description: x, logicalType: number}";
    let data = "id,<b>n</b>,<img src=x>\na,<script>alert(1)</script>,\nb,\u{1}\u{1b}[2J]]>\u{ffff},\nc,=1+1,\n";
    let project = project_with(&[ID, column], data);
    for format in ["text", "junit", "html"] {
        let out = report(&project, format).expect(1).says(r"\u{1}\u{1b}[2J").out;
        assert!(!out.contains(|c: char| c.is_control() && c != '\n'), "{out}");
        if format != "text" {
            assert!(out.contains("&lt;script&gt;alert(1)"), "{out}");
            assert!(["<script", "<b>", "<img", "]]>"].iter().all(|markup| !out.contains(markup)), "{out}");
        }
    }
    assert!(!report(&project, "junit").out.contains('\u{ffff}'));
    let bad_rows = project.read("bad.csv");
    assert!(bad_rows.contains(",c,'=1+1,"), "{bad_rows}");
}

#[test]
fn the_page_says_what_was_checked_and_loads_nothing() {
    let project = project_with(&[ID], "id\na\n");
    let page = report(&project, "html").expect(0).says("The data meets its contract.").says("<dd>t.csv</dd>");
    let page = page.says("t.odcs.yaml, version 1.2.0").says(" UTC</time>").out;
    assert!(["://", "src=", "url(", "@import"].iter().all(|request| !page.contains(request)), "{page}");
}

#[test]
fn sensitive_values_are_in_no_report() {
    let own = |test: &str| format!("{{type: custom, engine: weir, implementation: {{{test}}}}}");
    let rules = ["test: max, mustBe: 0", "test: order", "test: expression, condition: pay < 0"].map(own).join(", ");
    let pay = format!(
        "{{name: pay, logicalType: integer, classification: confidential, unique: true, \
         logicalTypeOptions: {{maximum: 10}}, quality: [{rules}]}}"
    );
    let data = "id,pay\na,4711471\nb,4711471\nc,4711470\nd,4711x\ne,4711472,too,many\n";
    let project = project_with(&[ID, &pay], data);
    // The time of the check may hold any short run of digits.
    let leaks = |text: &str| ["471147", "4711x"].iter().any(|value| text.contains(value));
    for format in FORMATS {
        let ran = report(&project, format).expect(1).says("pay");
        assert!(!leaks(&ran.out) && !leaks(&ran.err), "{ran:?}");
    }
    let bad_rows = project.read("bad.csv");
    assert!(bad_rows.lines().count() == 6 && !leaks(&bad_rows), "{bad_rows}");
}

#[test]
fn strict_does_not_show_what_is_undeclared_inside_a_sensitive_property() {
    let project = project_with(&[], "person\n\"{\"\"age\"\": 1, \"\"ailment\"\": \"\"gout\"\"}\"\n");
    let person = "{name: person, classification: restricted, properties: [{name: age}]}";
    project.write("t.odcs.yaml", contract("t", "1.0.0", "strict: true", &[person]));
    let json = report(&project, "json").expect(1).says("person.ailment").out;
    assert!(!json.contains("gout") && !project.read("bad.csv").contains("gout"), "{json}");
}
