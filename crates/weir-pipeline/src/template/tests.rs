use weir_core::Result;

use super::*;
use crate::Spec;

const TEMPLATE: &str = r#"
kind: Template
name: t
description: For tests.
parameters:
  input: {type: stream}
  by: {type: columns, optional: true}
  label: {type: text, default: "${input}"}
  limit: {type: number, default: 0}
  every: {type: duration, default: 90s}
  only: {type: condition, optional: true}
  side: {type: enum, values: [min, max], default: max}
pipelines:
  - name: ${name}_staged
    description: About ${label}
    sql: select ${label}, 'is ${label}' from ${input} -- ${label}
  - name: ${name}
    sql: select ${#by}a.${by} as ${by}_a, ${/by}${side}(1-${limit}), ${every} from ${name}_staged${?only} where ${only}${/only}
    output: {key: ["${by}", at], stage: raw, alert: {when: "${only}"}}
"#;

fn expand(rest: &str) -> Result<Vec<Spec>> {
    let usage = Usage::parse(&format!("kind: Pipeline\nname: p\ntemplate: t\n{rest}"))?.unwrap();
    Template::parse(TEMPLATE)?.expand(&usage)
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T>, words: &str) {
    let error = result.unwrap_err();
    let said = format!("{error} ({})", error.hint.as_deref().unwrap_or_default());
    assert!(said.contains(words), "no `{words}` in: {said}");
}

#[test]
fn values_are_quoted_for_where_they_land() {
    let parameters = r#"{input: 'a"b', by: [x, y z], label: "it's ${limit}\n: #", limit: -1.5, only: x > 1 -- so}"#;
    let specs = expand(&format!("parameters: {parameters}")).unwrap();
    assert_eq!(specs[0].description.as_deref(), Some("About it's ${limit}\n: #"));
    assert_eq!(
        specs[0].sql.as_deref(),
        Some("select 'it''s ${limit}\n: #', 'is it''s ${limit}\n: #' from \"a\"\"b\" -- ${label}")
    );
    assert_eq!(
        specs[1].sql.as_deref().unwrap(),
        "select a.\"x\" as \"x_a\", a.\"y z\" as \"y z_a\", max(1-(-1.5)), interval '90.000000 seconds' \
         from \"p_staged\" where (\nx > 1 -- so\n)"
    );
    assert_eq!(specs[1].output.key, ["x", "y z", "at"]);
}

#[test]
fn what_is_not_given_takes_its_default_or_is_left_out() {
    let specs = expand("parameters: {input: 00417}\nowner: me\noutput: {sinks: [s]}").unwrap();
    assert_eq!(specs[0].description.as_deref(), Some("About 00417"));
    assert!(specs[1].sql.as_deref().unwrap().ends_with("from \"p_staged\""));
    assert_eq!(specs.iter().map(|spec| spec.output.sinks.len()).collect::<Vec<_>>(), [0, 1]);
    assert!(specs.iter().all(|spec| spec.owner.as_deref() == Some("me")));
    let output = &specs[1].output;
    assert_eq!((output.key.len(), output.stage.as_deref()), (1, Some("raw")));
    assert_eq!(output.alert.as_ref().unwrap().when, None);
}

#[test]
fn a_wrong_value_is_refused_by_its_parameters_name() {
    for (parameters, words) in [
        ("", "needs the parameter `input`"),
        ("inptu: a", "did you mean `input`?"),
        ("input: [a]", "parameter `input`: [a] is not a single value"),
        ("input: a, limit: 1 or true", "parameter `limit`: `1 or true` is not a number"),
        ("input: a, limit: NaN", "is not a number"),
        ("input: a, every: 10", "parameter `every`: `10` is not a length of time"),
        ("input: a, side: mxa", "did you mean `max`?"),
        ("input: a, only: 'true) union select (1'", "parameter `only`: not valid SQL"),
    ] {
        assert_refused(expand(&format!("parameters: {{{parameters}}}")), words);
    }
    assert_refused(expand("parameters: {input: a}\nsql: select 1"), "not both");
    assert_refused(expand("parameters: {input: a}\nownr: me"), "unknown field `ownr`");
}

#[test]
fn a_faulty_template_is_refused_before_it_is_used() {
    for (right, wrong, words) in [
        ("${every}", "${evry}", "did you mean `every`?"),
        ("${/by}", "", "`${#by}` is not closed"),
        ("${?only}", "", "closed that was not opened"),
        ("default: 90s", "default: soon", "parameter `every`: `soon` is not"),
        ("values: [min, max], ", "", "lists its `values`"),
        ("type: columns", "type: columns, of: [inputs]", "did you mean `input`?"),
        ("name: ${name}\n", "name: fixed\n", "must have `name: ${name}`"),
        ("stage: raw", "stge: raw", "unknown field `stge`"),
    ] {
        assert_refused(Template::parse(&TEMPLATE.replace(right, wrong)), words);
    }
}

#[test]
fn each_built_in_template_expands_its_own_example() {
    let templates = Library::built_in().search("");
    assert_eq!(templates.len(), 12);
    for template in templates {
        let specs = template.expand(&Usage::parse(&template.example()).unwrap().unwrap()).unwrap();
        assert_eq!(specs.last().unwrap().name, format!("my_{}", template.name));
        assert!(template.parameters.values().all(|parameter| !parameter.description.is_empty()));
    }
}

#[test]
fn a_search_needs_every_word_and_prefers_names() {
    let found = |words| Library::built_in().search(words).iter().map(|it| it.name.as_str()).collect::<Vec<_>>();
    assert_eq!(found("Roll-up")[0], "rollup");
    assert_eq!(found("enrich http"), ["decorate_from_http"]);
    assert_eq!(found("filter"), ["range_filter", "deadband"]);
    assert_eq!(found("export nothing"), [""; 0]);
}
