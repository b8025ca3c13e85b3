//! The terms of the NGSI-LD core `@context`, version 1.9.

use std::collections::HashMap;
use std::sync::LazyLock;

pub const CORE_URL: &str = "https://uri.etsi.org/ngsi-ld/v1/ngsi-ld-core-context-v1.9.jsonld";
pub const NGSI_LD: &str = "https://uri.etsi.org/ngsi-ld/";
pub const GEOJSON: &str = "https://purl.org/geojson/vocab#";
/// Where a term that nothing defines belongs.
pub const DEFAULT: &str = "https://uri.etsi.org/ngsi-ld/default-context/";

/// By namespace. `term=Name` is a term whose name there is another.
const TERMS: [(&str, &str); 4] = [
    (
        NGSI_LD,
        "Attribute AttributeList ContextSourceIdentity ContextSourceNotification ContextSourceRegistration Date \
         DateTime EntityMap EntityType EntityTypeInfo EntityTypeList ExecutionResultDetails GeoProperty JsonProperty \
         LanguageProperty ListProperty ListRelationship Notification Property Relationship Snapshot \
         SnapshotNotification Subscription TemporalProperty Time VocabProperty \
         accept aggrMethods aggrParams aggrPeriodDuration attributeCount attributeDetails attributeList attributeName \
         attributeNames attributeTypes attributes attrs avg cacheDuration collation contextSourceAlias \
         contextSourceExtras contextSourceInfo contextSourceTimeAt contextSourceUptime cooldown createdAt csf data \
         datasetId deletedAt detail distinctCount endAt endTimeAt endpoint entities entity entityCount entityId \
         entityList error errors expandValues expiresAt format geoQ geoproperty georel idPattern information \
         instanceId isActive join jsonKeys jsonldContext jsons lang lastFailure lastN lastNotification lastSuccess \
         lastUsedAt linkedMaps localOnly location management managementInterval max min mode modifiedAt \
         ngsildConformance ngsildproof notUpdated notification notificationTrigger notifiedAt notifierInfo \
         observationInterval observationSpace observedAt omit operationSpace operations orderBy ordering pick \
         problemDetails propertyNames q reason receiverInfo refreshRate registrationId registrationName \
         relationshipNames resultStatus scope scopeQ showChanges snapshotId snapshotLifetime snapshotPriority \
         snapshotQueries snapshotQueriesDetails snapshotStatus snapshotTemporalQueries snapshotTemporalQueriesDetails \
         startAt status stddev subscriptionId subscriptionName success sum sumsq sysAttrs temporalQ tenant throttling \
         timeAt timeInterval timeout timeproperty timerel timesFailed timesSent totalCount triggerReason typeList \
         typeName typeNames unchanged unitCode updated uri watchedAttributes \
         containedBy=isContainedBy dataset=hasDataset entityMap=hasEntityMap entityMapLifetime=hasEntityMapLifetime \
         joinLevel=hasJoinLevel json=hasJSON key=hasKey languageMap=hasLanguageMap languageMaps=hasLanguageMaps \
         object=hasObject objectList=hasObjectList objectLists=hasObjectLists objects=hasObjects \
         objectType=hasObjectType previousJson=hasPreviousJson previousLanguageMap=hasPreviousLanguageMap \
         previousObject=hasPreviousObject previousObjectList=hasPreviousObjectList previousValue=hasPreviousValue \
         previousValueList=hasPreviousValueList previousVocab=hasPreviousVocab splitEntities=hasSplitEntities \
         value=hasValue valueList=hasValueList valueLists=hasValueLists values=hasValues valueType=hasValueType \
         vocab=hasVocab vocabs=hasVocabs",
    ),
    (
        GEOJSON,
        "Feature FeatureCollection GeometryCollection LineString MultiLineString MultiPoint MultiPolygon Point Polygon \
         bbox coordinates features geometry properties",
    ),
    ("http://purl.org/dc/terms/", "description title"),
    ("http://www.w3.org/1999/02/22-rdf-syntax-ns#", "langString"),
];

static IRIS: LazyLock<HashMap<&str, String>> = LazyLock::new(|| {
    let entries = TERMS.iter().flat_map(|(namespace, terms)| terms.split_whitespace().map(move |it| (namespace, it)));
    let defined = entries.map(|(namespace, entry)| {
        let (term, name) = entry.split_once('=').unwrap_or((entry, entry));
        (term, format!("{namespace}{name}"))
    });
    let others = [("id", "@id"), ("type", "@type"), ("ngsi-ld", NGSI_LD), ("geojson", GEOJSON)];
    defined.chain(others.map(|(term, iri)| (term, iri.to_owned()))).collect()
});

static BY_IRI: LazyLock<HashMap<&str, &str>> =
    LazyLock::new(|| IRIS.iter().map(|(term, iri)| (iri.as_str(), *term)).collect());

pub fn iri_of(term: &str) -> Option<&'static str> {
    IRIS.get(term).map(String::as_str)
}

pub fn term_of(iri: &str) -> Option<&'static str> {
    BY_IRI.get(iri).copied()
}

/// Each term with its IRI, in no order.
pub fn terms() -> impl Iterator<Item = (&'static str, &'static str)> {
    IRIS.iter().map(|(term, iri)| (*term, iri.as_str()))
}

/// Whether the URL names the core `@context`, in any published version.
pub fn is_core_url(url: &str) -> bool {
    let version = url.strip_prefix("https://uri.etsi.org/ngsi-ld/v1/ngsi-ld-core-context");
    let is_version = |it: &str| it.strip_prefix("-v1.").is_some_and(|minor| minor.parse::<u8>().is_ok());
    version.and_then(|it| it.strip_suffix(".jsonld")).is_some_and(|it| it.is_empty() || is_version(it))
}
