//! The only module that knows the expression language, which is Jinja's without its statements.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use minijinja::value::ValueKind;
use minijinja::{Environment, UndefinedBehavior, filters, functions, tests};
use serde_json::{Map, Value};

const MAX_LENGTH: usize = 500;
/// What a rule may make of one object. A value counts for its text and a little more.
const MAX_MIB: usize = 16;
const VALUE_BYTES: usize = 32;

/// It has no loop, no access to files, and only these functions.
static LANGUAGE: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut language = Environment::empty();
    // A path through a missing field gives nothing, and is no error.
    language.set_undefined_behavior(UndefinedBehavior::Chainable);
    language.add_filter("default", filters::default);
    language.add_filter("first", filters::first);
    language.add_filter("fromjson", parse_json);
    language.add_filter("int", filters::int);
    language.add_filter("length", filters::length);
    language.add_filter("max", filters::max);
    language.add_filter("min", filters::min);
    language.add_filter("selectattr", filters::selectattr);
    language.add_function("range", functions::range);
    language.add_test("defined", tests::is_defined);
    language.add_test("eq", tests::is_eq);
    language
});

/// For an annotation that holds JSON.
fn parse_json(text: &str) -> Result<minijinja::Value, minijinja::Error> {
    let invalid = |error: serde_json::Error| {
        minijinja::Error::new(minijinja::ErrorKind::InvalidOperation, error.to_string())
    };
    Ok(from_json(&serde_json::from_str(text).map_err(invalid)?))
}

pub(super) struct Expression(minijinja::Expression<'static, 'static>);

/// The values that an expression can name.
#[derive(Clone, Default)]
pub(super) struct Scope(BTreeMap<String, minijinja::Value>);

/// How many more bytes an evaluation may make.
pub(super) struct Allowance(usize);

impl Default for Allowance {
    fn default() -> Self {
        Self(MAX_MIB << 20)
    }
}

impl Allowance {
    /// For one value, with so much text.
    pub(super) fn spend(&mut self, text: usize) -> Result<(), String> {
        let left = self.0.checked_sub(VALUE_BYTES + text);
        self.0 = left.ok_or_else(|| format!("it makes more than {MAX_MIB} MiB"))?;
        Ok(())
    }
}

impl Scope {
    pub(super) fn set(&mut self, name: &str, value: &Value) {
        self.0.insert(name.into(), from_json(value));
    }
}

impl Expression {
    /// A misspelt name would give nothing in silence, so only the `known` ones are taken.
    pub(super) fn compile(text: &str, known: &[&str]) -> Result<Self, String> {
        if text.len() > MAX_LENGTH {
            return Err(format!(
                "an expression may have {MAX_LENGTH} bytes; use $let"
            ));
        }
        let compiled = LANGUAGE.compile_expression_owned(text.to_owned());
        let compiled = compiled.map_err(|error| describe(&error))?;
        let names = compiled.undeclared_variables(false).into_iter();
        match names
            .filter(|name| name != "range" && !known.contains(&name.as_str()))
            .min()
        {
            Some(name) => Err(format!("{name} is unknown here; use {}", known.join(", "))),
            None => Ok(Self(compiled)),
        }
    }

    pub(super) fn evaluate(&self, scope: &Scope, left: &mut Allowance) -> Result<Value, String> {
        let names = minijinja::Value::from(scope.0.clone());
        let value = self.0.eval(names).map_err(|error| describe(&error))?;
        to_json(&value, left)
    }
}

/// Without the position, which is within the expression.
fn describe(error: &minijinja::Error) -> String {
    match error.detail() {
        Some(detail) => format!("{}: {detail}", error.kind()),
        None => error.kind().to_string(),
    }
}

/// As in Kubernetes, a field that is `null` is one that is left out.
fn from_json(value: &Value) -> minijinja::Value {
    match value {
        Value::Null => minijinja::Value::UNDEFINED,
        Value::Bool(flag) => (*flag).into(),
        // A fraction can only be a quantity, which is exact as text.
        Value::Number(number) => number
            .as_i64()
            .map_or_else(|| number.to_string().into(), Into::into),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => Vec::from_iter(items.iter().map(from_json)).into(),
        Value::Object(fields) => {
            let fields = fields
                .iter()
                .map(|(key, field)| (key.clone(), from_json(field)));
            BTreeMap::from_iter(fields).into()
        }
    }
}

fn to_json(value: &minijinja::Value, left: &mut Allowance) -> Result<Value, String> {
    left.spend(value.as_str().map_or(0, str::len))?;
    let items = || value.try_iter().map_err(|error| describe(&error));
    Ok(match value.kind() {
        ValueKind::Undefined | ValueKind::None => Value::Null,
        ValueKind::Bool => value.is_true().into(),
        ValueKind::Seq | ValueKind::Iterable => {
            let items = items()?.map(|item| to_json(&item, left));
            Value::Array(items.collect::<Result<_, _>>()?)
        }
        ValueKind::Map => {
            let mut fields = Map::new();
            for key in items()? {
                let field = value.get_item(&key).unwrap_or_default();
                let key = key.to_string();
                left.spend(key.len())?;
                fields.insert(key, to_json(&field, left)?);
            }
            fields.into()
        }
        ValueKind::Number
            if value.is_integer()
                && let Some(whole) = value.as_i64() =>
        {
            whole.into()
        }
        _ => value.to_string().into(),
    })
}
