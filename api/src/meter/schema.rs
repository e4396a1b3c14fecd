//! The rules by which the API server refuses a bad Meter, in the words that `kquota check` uses.

use kquota_evaluators::{BARE_COUNTS, FieldPath, FieldTerm, Meter, Weight};
use schemars::{Schema, SchemaGenerator, json_schema};
use serde_json::json;

use crate::common_schema::amount;

pub(super) const NO_RESOURCE: &str = "must be the plural and the group of a kind that a quota can \
    count, in lower case, such as clusters.postgresql.cnpg.io or pods";
pub(super) const NO_VERSION: &str = "must be an API version without its group, such as v1";

const RESOURCE: &str = r"[-a-z0-9]+(\.[-a-z0-9]+)*";
const LONGEST_VERSION: usize = 63;

pub(super) fn has_terms() -> Schema {
    let rule = "has(self.weights) && size(self.weights) > 0 \
        || has(self.fields) && size(self.fields) > 0";
    json_schema!({"rule": rule, "message": Meter::NO_TERMS})
}

pub(super) fn one_version() -> Schema {
    let rule = "self.all(a, self.all(b, a.resource != b.resource || a.version == b.version))";
    json_schema!({"rule": rule, "message": Meter::TWO_VERSIONS})
}

/// It takes the names that [`Weight::new`] does, apart from a few that no class can have.
pub(super) fn weighed_resource(_: &mut SchemaGenerator) -> Schema {
    let compute = "cpu|memory|ephemeral-storage";
    let name = r"[-\w.]+";
    let counted = [
        format!("pods|{}", BARE_COUNTS.join("|")),
        format!(r"((requests|limits)\.)?({compute})|(requests\.)?hugepages-{name}"),
        format!(r"requests\.(storage|{name}/{name})|services\.(loadbalancers|nodeports)"),
        format!(
            r"{name}\.storageclass\.storage\.k8s\.io/(requests\.storage|persistentvolumeclaims)"
        ),
        format!(r"{name}\.deviceclass\.resource\.k8s\.io/devices|count/{RESOURCE}"),
    ];
    let rule = format!(
        "{} && !{} && (!self.contains('kubernetes.io/') \
         || self.startsWith('requests.deviceclass.resource.kubernetes.io/'))",
        matches("self", &format!("^({})$", counted.join("|"))),
        matches(
            "self",
            r"^(requests\.requests\.|count/events(\.events\.k8s\.io)?$)"
        ),
    );
    text(330, &[(rule, Weight::NOT_COUNTED)])
}

pub(super) fn read_resource(_: &mut SchemaGenerator) -> Schema {
    let is_countable = format!(
        "{} && !(self in ['events', 'events.events.k8s.io'])",
        matches("self", &format!("^{RESOURCE}$"))
    );
    let no_secrets = ("self != 'secrets'".into(), FieldTerm::NO_SECRETS);
    text(317, &[(is_countable, NO_RESOURCE), no_secrets])
}

pub(super) fn version(_: &mut SchemaGenerator) -> Schema {
    text(
        LONGEST_VERSION,
        &[(matches("self", "^[-a-z0-9]+$"), NO_VERSION)],
    )
}

pub(super) fn is_version(text: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    (1..=LONGEST_VERSION).contains(&text.len()) && text.bytes().all(is_allowed)
}

pub(super) fn path(_: &mut SchemaGenerator) -> Schema {
    let is_path = matches("self", FieldPath::PATTERN);
    text(FieldPath::LONGEST, &[(is_path, FieldPath::FORM)])
}

pub(super) fn term_rules() -> Vec<Schema> {
    let rule = "self.resource.contains('.') || self.version == 'v1'";
    let of_version =
        json_schema!({"rule": rule, "message": FieldTerm::ONLY_V1, "fieldPath": ".version"});
    not_into_status().into_iter().chain([of_version]).collect()
}

/// The paths in `multiply` start from the object only where `each` is the object.
fn not_into_status() -> [Schema; 2] {
    let into_status = r#"^\$(\.status([.\[]|$)|\[(\*|['"]status['"])\])"#;
    let of_each = format!("!has(self.each) || !{}", matches("self.each", into_status));
    let of_factors = format!(
        "has(self.each) && self.each != '$' || self.multiply.all(m, !{})",
        matches("m.path", into_status)
    );
    [(of_each, ".each"), (of_factors, ".multiply")].map(|(rule, field)| {
        json_schema!({"rule": rule, "message": FieldTerm::NO_STATUS, "fieldPath": field})
    })
}

/// Kubernetes 1.30 takes a rule that reads such a string to cost more than a CRD may. So the rule gives
/// the cure for a plain zero, and a pattern refuses the other ways to write one.
pub(super) fn positive_amount(generator: &mut SchemaGenerator) -> Schema {
    let mut schema = amount(generator);
    let rule = json!({"rule": "self != 0 && self != '0'", "message": Weight::NOT_POSITIVE});
    schema.insert("x-kubernetes-validations".into(), json!([rule]));
    schema.insert("allOf".into(), json!([{"pattern": r"^\+?[0.]*[1-9]"}]));
    schema
}

/// A string that must pass these rules. A rule can give the cure, which a `pattern` cannot.
fn text(longest: usize, rules: &[(String, &str)]) -> Schema {
    let rules = rules.iter();
    let rules = rules.map(|(rule, message)| json!({"rule": rule, "message": message}));
    json_schema!({
        "type": "string",
        "maxLength": longest,
        "x-kubernetes-validations": Vec::from_iter(rules),
    })
}

/// A string is written alike in JSON and in CEL.
fn matches(subject: &str, pattern: &str) -> String {
    format!("{subject}.matches({})", json!(pattern))
}
