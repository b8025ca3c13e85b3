//! What a query selects and how it is shown. A GET's parameters are first put in the shape of a POST's body, which is
//! also that of a subscription.

use std::sync::Arc;

use serde_json::{Value, json};
use weir_context::query::{self, Condition, Dialect, GeoQuery, Order, Relation, Selection, Selector};
use weir_context::{Name, Terms};

use super::members::Members;
use super::view::{Form, MOST_JOIN_LEVELS, View};
use super::{Context, read};
use crate::call::Call;
use crate::fault::{Answer, Problem, bad, quoted};
use crate::shape::Shape;

pub(super) const SELECTING: &str = "id type idPattern attrs q scopeQ georel geometry coordinates geoproperty local";
pub(super) const SHOWING: &str = "attrs pick omit options format lang datasetId local";
pub(super) const JOINING: &str = "join joinLevel geometryProperty";
const QUERY_MEMBERS: &str = "type entities attrs pick omit q geoQ scopeQ lang datasetId join joinLevel \
    geometryProperty temporalQ aggrParams ordering expandValues jsonKeys local";

pub(super) struct Criteria {
    pub json: Value,
    pub context: Arc<Context>,
}

impl Criteria {
    pub async fn of(call: &Call<'_>) -> Answer<Self> {
        let (mut json, context) = match call.method().as_str() {
            "POST" => call.ld_body().await?,
            _ => (json!({}), call.linked_context().await?),
        };
        json.only("a query", QUERY_MEMBERS)?;
        if call.head.uri.query().is_none() {
            return Ok(Self { json, context });
        }
        let texts = |names: &str| -> Value {
            names.split(' ').filter_map(|name| Some((name, Value::from(call.parameter(name)?)))).collect()
        };
        let mut more = texts("q scopeQ pick omit lang join geometryProperty");
        let mut groups = [
            ("entities", texts("type idPattern")),
            ("geoQ", texts("georel geometry coordinates geoproperty")),
            ("temporalQ", texts("timerel timeAt endTimeAt timeproperty")),
            ("aggrParams", texts("aggrMethods aggrPeriodDuration")),
            ("ordering", texts("orderBy")),
        ];
        let list = |name| Some(call.list(name)).filter(|items| !items.is_empty()).map(Value::from);
        list("id").into_iter().for_each(|ids| groups[0].1["id"] = ids);
        call.number("lastN")?.into_iter().for_each(|count| groups[2].1["lastN"] = count.into());
        call.number("joinLevel")?.into_iter().for_each(|levels| more["joinLevel"] = levels.into());
        for name in ["attrs", "datasetId"] {
            list(name).into_iter().for_each(|items| more[name] = items);
        }
        for (name, group) in groups.into_iter().filter(|(_, group)| group.as_object().is_some_and(|it| !it.is_empty()))
        {
            more[name] = if name == "entities" { json!([group]) } else { group };
        }
        more.as_object().into_iter().flatten().for_each(|(name, value)| json[name] = value.clone());
        Ok(Self { json, context })
    }

    pub fn selection(&self) -> Answer<Selection> {
        let terms = self.context.terms();
        Ok(Selection {
            attributes: read::names(self.json.texts("attrs")?, terms)?,
            ..selection(&self.json, terms, terms)?
        })
    }

    /// As the standard asks: ids alone do not make a query, unless it is local.
    pub fn narrow_selection(&self, call: &Call) -> Answer<Selection> {
        let selection = self.selection()?;
        let has_type = self.json.items("entities")?.iter().any(|selector| selector.get("type").is_some());
        let has_more = !selection.attributes.is_empty() || !selection.conditions.is_empty() || selection.geo.is_some();
        match has_type || has_more || call.flag("local")? {
            true => Ok(selection),
            false => Err(bad("a query needs `type`, `attrs`, `q`, a geo-query or `local=true`")),
        }
    }

    pub fn order(&self) -> Answer<Option<Order>> {
        let by = self.json["ordering"].texts("orderBy")?.join(",");
        Ok((!by.is_empty()).then(|| Order::parse(&by, Dialect::Ld(self.context.terms()), None)).transpose()?)
    }

    /// With the name of the form, which `format` gives or else an option, and which is one of `forms`.
    pub fn view<'a>(&self, call: &'a Call, forms: &str) -> Answer<(View, Option<&'a str>)> {
        let options = call.options(&format!("sysAttrs count {forms}"), Problem::MALFORMED)?;
        let form =
            call.parameter("format").or(options.iter().copied().find(|option| !["sysAttrs", "count"].contains(option)));
        if let Some(other) = form.filter(|form| !forms.split(' ').any(|known| known == *form)) {
            return Err(Problem::MALFORMED.because(format!("{} is not a format of this request", quoted(other))));
        }
        let view = View {
            form: form.and_then(Form::named).unwrap_or(Form::Normalized),
            has_times: options.contains(&"sysAttrs"),
            ..view(&self.json, &self.json, "attrs", self.context.terms(), self.context.clone())?
        };
        Ok((view, form))
    }

    pub fn geometry_property(&self) -> Answer<Name> {
        read::name(self.json.text("geometryProperty")?.unwrap_or("location"), self.context.terms())
    }
}

/// `q` is read by terms of its own.
pub(super) fn selection(json: &Value, terms: &Terms, q_terms: &Terms) -> Answer<Selection> {
    Ok(Selection {
        selectors: json.items("entities")?.iter().map(|it| selector(it, terms)).collect::<Answer<_>>()?,
        attributes: Vec::new(),
        conditions: json
            .text("q")?
            .map(|q| Condition::parse(q, Dialect::Ld(q_terms)))
            .into_iter()
            .collect::<Result<_, _>>()?,
        geo: json.get("geoQ").map(|geo| geo_query(geo, terms)).transpose()?,
        scopes: json.text("scopeQ")?.map(query::scopes).transpose()?,
    })
}

pub(super) fn selector(json: &Value, terms: &Terms) -> Answer<Selector> {
    json.only("an element of `entities`", "id idPattern type")?;
    let types = json.texts("type")?.join(",");
    Ok(Selector {
        ids: json.texts("id")?.into_iter().map(|id| read::uri(id).map(Arc::from)).collect::<Answer<_>>()?,
        id_pattern: json.text("idPattern")?.map(query::pattern).transpose()?,
        types: if types.is_empty() { None } else { query::types(&types, terms)? },
        type_pattern: None,
    })
}

fn geo_query(json: &Value, terms: &Terms) -> Answer<GeoQuery> {
    let written = json["coordinates"].as_str().and_then(|text| serde_json::from_str(text).ok());
    let geometry = query::geometry(json.needed_text("geometry")?, written.as_ref().unwrap_or(&json["coordinates"]));
    Ok(GeoQuery {
        property: Some(read::name(json.text("geoproperty")?.unwrap_or("location"), terms)?),
        relation: Relation::parse(json.needed_text("georel")?)?,
        geometry: geometry.ok_or_else(|| bad("`coordinates` are not those of such a `geometry`"))?,
    })
}

/// A subscription has some of this at its top, and the rest in its `notification`.
pub(super) fn view(top: &Value, json: &Value, list: &str, terms: &Terms, context: Arc<Context>) -> Answer<View> {
    let members = |name| Members::parse(&json.texts(name)?.join(","), terms);
    let levels = json.typed("joinLevel", "from 1 to 8", |it| {
        it.as_u64().map(|it| it as usize).filter(|it| (1..=MOST_JOIN_LEVELS).contains(it))
    });
    let join = match json.text("join")? {
        None | Some("@none") => None,
        Some(how @ ("flat" | "inline")) => Some((levels?.unwrap_or(1), how == "flat")),
        Some(_) => return Err(bad("`join` is flat, inline or @none")),
    };
    let view = View {
        attributes: read::names(json.texts(list)?, terms)?,
        datasets: top.texts("datasetId")?.into_iter().map(|id| read::dataset(Some(id))).collect::<Answer<_>>()?,
        pick: members("pick")?,
        omit: members("omit")?,
        languages: top.text("lang")?.map(languages).unwrap_or_default(),
        join,
        ..View::new(context)
    };
    view.checked()
}

/// From a list such as `Accept-Language` has.
fn languages(text: &str) -> Vec<String> {
    let weighed = |item: &str| {
        let (tag, weight) = item.split_once(";q=").unwrap_or((item, "1"));
        (tag.trim().to_owned(), weight.trim().parse::<f64>().unwrap_or(0.0))
    };
    let mut weighed: Vec<_> = text.split(',').map(weighed).collect();
    weighed.sort_by(|a, b| b.1.total_cmp(&a.1));
    weighed.into_iter().map(|(tag, _)| tag).collect()
}
