use crate::*;

const SAFE: (bool, bool) = (false, false);
const CONSUMERS: (bool, bool) = (true, false);
const PRODUCERS: (bool, bool) = (false, true);
const BOTH: (bool, bool) = (true, true);

fn contract(objects: &str) -> Contract {
    let text = format!("{{apiVersion: v3.2.0, kind: DataContract, id: t, version: 1, schema: [{objects}]}}");
    read(Document::new("t.yaml", text), &variables::none).usable().unwrap().0
}

fn changes(template: &str, old: &str, new: &str) -> Vec<Change> {
    diff(&contract(&template.replace('@', old)), &contract(&template.replace('@', new)))
}

/// Old, new, whom the change breaks, and whom undoing it breaks.
type Case<'a> = (&'a str, &'a str, (bool, bool), (bool, bool));

fn assert_cases(template: &str, cases: &[Case]) {
    for (old, new, forward, backward) in cases {
        assert_eq!(changes(template, new, new), [], "{new}");
        for (old, new, expected) in [(old, new, forward), (new, old, backward)] {
            let found = changes(template, old, new);
            let broken = (found.iter().any(|it| it.breaks_consumers), found.iter().any(|it| it.breaks_producers));
            assert!(!found.is_empty() && broken == *expected, "{old} to {new}: {found:#?}");
        }
    }
}

const PROPERTY: &str = "{name: t, properties: [{name: p, @}]}";

#[test]
fn objects_and_properties_come_go_and_are_renamed() {
    let renamed = "{name: u, physicalName: t, customProperties: [{property: weir, value: {formerly: t}}]}";
    assert_cases("@", &[("{name: t}", "{name: t}, {name: u}", SAFE, BOTH), ("{name: t}", renamed, CONSUMERS, BOTH)]);
    let cases = [
        ("", "{name: b, enum: [{value: x}]}", SAFE, CONSUMERS),
        ("", "{name: b, required: true}", PRODUCERS, CONSUMERS),
        ("", "{name: b, quality: [{metric: nullValues, mustBe: 0}]}", PRODUCERS, CONSUMERS),
        ("{name: b, id: x}", "{name: c, id: x}", BOTH, BOTH),
        (
            "{name: b, id: x, enum: [{value: x}]}",
            "{name: c, id: x, physicalName: b, enum: [{value: x}]}",
            CONSUMERS,
            CONSUMERS,
        ),
        ("{name: b}", "{name: b, physicalName: B1}", PRODUCERS, PRODUCERS),
    ];
    assert_cases("{name: t, properties: [{name: a}, @]}", &cases);
    assert_cases("{name: t, properties: [{name: list, items: {properties: [{name: a}, @]}}]}", &cases);
}

#[test]
fn a_renamed_key_is_one_change_and_an_old_rename_is_none() {
    let template = "{name: t, properties: [{primaryKey: true, @}]}";
    let renamed = "name: b, customProperties: [{property: weir, value: {formerly: a}}]";
    let found = changes(template, "name: a", renamed);
    assert_eq!(found.iter().map(|it| &it.description).collect::<Vec<_>>(), ["renamed from `a` to `b`"]);
    let reused = format!("{renamed}}}, {{name: a");
    assert_eq!(changes(template, &reused, &reused), []);
}

#[test]
fn types_and_promises() {
    assert_cases(
        PROPERTY,
        &[
            ("logicalType: integer, logicalTypeOptions: {format: u32}", "logicalType: integer", CONSUMERS, PRODUCERS),
            ("logicalType: integer, logicalTypeOptions: {format: u64}", "logicalType: integer", BOTH, BOTH),
            ("logicalType: number, logicalTypeOptions: {format: f32}", "logicalType: number", SAFE, PRODUCERS),
            ("physicalType: 'decimal(5,2)'", "physicalType: 'decimal(7,3)'", CONSUMERS, PRODUCERS),
            ("physicalType: 'decimal(5,2)'", "physicalType: 'decimal(5,3)'", BOTH, BOTH),
            ("logicalType: integer", "logicalType: number", CONSUMERS, BOTH),
            ("logicalType: date", "logicalType: boolean", BOTH, BOTH),
            ("", "required: true", PRODUCERS, CONSUMERS),
            ("", "unique: true", PRODUCERS, CONSUMERS),
            ("required: true", "primaryKey: true", PRODUCERS, CONSUMERS),
            ("", "classification: restricted", SAFE, SAFE),
        ],
    );
}

#[test]
fn loosening_a_limit_is_safe_and_tightening_breaks_producers() {
    for (logical_type, tight, loose) in [
        ("number", "minimum: 0", "minimum: -0.5"),
        ("number", "exclusiveMaximum: 10", "maximum: 10.0"),
        ("number", "maximum: 9", ""),
        ("number", "multipleOf: 0.3", "multipleOf: 0.1"),
        ("integer", "maximum: 9007199254740992", "maximum: 9007199254740993"),
        ("date", "minimum: 2024-02-01", "minimum: 2023-12-31"),
        ("timestamp", "maximum: '2024-01-01T12:00:00+05:00'", "maximum: '2024-01-01T08:00:00Z'"),
        ("timestamp", "timezone: true", ""),
        ("string", "maxLength: 9", "maxLength: 10"),
        ("string", "minLength: 2", ""),
        ("string", "format: email", ""),
        ("string", "pattern: ^a", ""),
        ("string", "pattern: ^a$", "pattern: ^a$|^b$"),
        ("string", "pattern: '^[|(]$'", "pattern: '^(?:b|[|(])$'"),
        ("array", "uniqueItems: true", ""),
    ] {
        let template = PROPERTY.replace('@', &format!("logicalType: {logical_type}, logicalTypeOptions: {{@}}"));
        assert_cases(&template, &[(tight, loose, SAFE, PRODUCERS)]);
        assert!(changes(&template, tight, loose)[0].description.ends_with("consumers may see new values"));
    }
}

#[test]
fn patterns_that_only_look_wider_break_producers() {
    let template = PROPERTY.replace('@', "logicalTypeOptions: {pattern: '@'}");
    for (old, new) in [("a", "^(a|b)$"), ("a", "(a|b)c"), ("a", r"b\|a"), ("a", "(?!a|b)"), ("^a$", "^(a|b)(c)$")] {
        assert!(changes(&template, old, new)[0].breaks_producers, "{old} to {new}");
    }
}

#[test]
fn allowed_values_compare_across_enum_and_rules() {
    let rule =
        |values| format!("quality: [{{metric: invalidValues, arguments: {{validValues: [{values}]}}, mustBe: 0}}]");
    assert_cases(
        PROPERTY,
        &[
            ("enum: [{value: a}]", "enum: [{value: b}, {value: a}]", SAFE, PRODUCERS),
            (&rule("a"), &rule("a, b"), SAFE, PRODUCERS),
            (&rule("a"), &rule("b"), PRODUCERS, PRODUCERS),
            ("enum: [{value: a}]", &rule("a"), SAFE, SAFE),
            ("enum: [{value: a}]", &rule("a, b"), SAFE, PRODUCERS),
        ],
    );
    let found = changes(PROPERTY, &rule("a, b"), &rule("c, a"));
    assert_eq!(found[0].description, "it now allows `c`; it no longer allows `b`");
}

#[test]
fn rules_break_producers_only_when_they_can_reject_more() {
    let own = |test: &str| format!("{{type: custom, engine: weir, implementation: {{test: {test}}}}}");
    let nulls = |terms: &str| format!("{{metric: nullValues, {terms}}}");
    assert_cases(
        &PROPERTY.replace('@', "quality: [@]"),
        &[
            (&nulls("mustBe: 0"), "", SAFE, PRODUCERS),
            (&nulls("mustBe: 0"), &nulls("mustBe: 0, severity: warning"), SAFE, PRODUCERS),
            (&nulls("mustBe: 0, severity: warning"), "", SAFE, SAFE),
            (&nulls("mustBe: 0, severity: warning"), &nulls("mustBe: 5, severity: warning"), SAFE, SAFE),
            (&nulls("mustBe: 0"), &nulls("mustBeLessThan: 1"), SAFE, SAFE),
            (&nulls("mustBe: 0"), &nulls("mustBeLessThan: 1, unit: percent"), SAFE, PRODUCERS),
            (&own("mean, mustBeBetween: [1, 2]"), &own("mean, mustBeGreaterThan: 0.5"), SAFE, PRODUCERS),
            (&own("mean, mustBe: 1"), &own("mean, mustBe: 1, where: p > 0"), PRODUCERS, PRODUCERS),
            (&own("range, minimum: 1"), &own("range, minimum: 1, where: p > 0"), SAFE, PRODUCERS),
            (&own("outliers, zScore: 3"), &own("outliers, zScore: 4"), SAFE, PRODUCERS),
            (&own("order, strictly: true"), &own("order"), SAFE, PRODUCERS),
            (&own("expression, condition: p > 1"), &own("expression, condition: p > 2"), PRODUCERS, PRODUCERS),
        ],
    );
}

#[test]
fn settings_and_notation() {
    let weir = "customProperties: [{property: weir, value: {@}}]";
    assert_cases(
        &format!("{{name: t, properties: [{{name: p, logicalType: integer, primaryKey: true}}], {weir}}}"),
        &[
            ("", "mode: upsert", BOTH, BOTH),
            ("mode: upsert", "mode: upsert, version: p", BOTH, BOTH),
            ("", "strict: true", PRODUCERS, SAFE),
            ("", "partitions: 4", CONSUMERS, CONSUMERS),
            ("", "series: p", SAFE, CONSUMERS),
            ("", "retention: 90d", CONSUMERS, SAFE),
            ("retention: 90d", "retention: 36h", CONSUMERS, SAFE),
            ("", "archiveAfter: 90d", SAFE, SAFE),
            ("every: 1m", "every: 5m", SAFE, SAFE),
            ("", "read: {delimiter: ;}", PRODUCERS, SAFE),
            ("", "read: {missing: [MM]}", SAFE, PRODUCERS),
        ],
    );
    assert_cases(
        &PROPERTY.replace('@', &format!("logicalType: timestamp, {weir}")),
        &[("epoch: s", "epoch: ms", PRODUCERS, PRODUCERS), ("unit: s", "unit: h", BOTH, BOTH)],
    );
}
