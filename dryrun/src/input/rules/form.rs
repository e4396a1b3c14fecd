//! A YAML value with expressions in it, and what it comes to for one object.

use kquota_evaluators::FieldError;
use serde_json::{Map, Value};

use super::expression::{Allowance, Expression, Scope};

pub(super) enum Form {
    Constant(Value),
    /// With its text, for messages.
    Expression(Expression, String),
    List(Vec<Form>),
    Mapping(Box<Mapping>),
}

/// Its directives apply in the order of these fields.
#[derive(Default)]
pub(super) struct Mapping {
    each: Vec<Binding>,
    bindings: Vec<Binding>,
    condition: Option<Form>,
    /// What it gives in the place of a mapping of its `fields`.
    merged: Option<Form>,
    fields: Vec<(String, Form)>,
}

type Binding = (String, Form);

impl Form {
    /// `field` is where `value` stands in its rule, and `names` are what its expressions can use.
    pub(super) fn compile(value: &Value, field: &str, names: &[&str]) -> Result<Self, FieldError> {
        match value {
            Value::String(text) if text.starts_with("${") => {
                let inner = text.trim_end().strip_prefix("${");
                let Some(inner) = inner.and_then(|inner| inner.strip_suffix('}')) else {
                    return Err(FieldError::new(
                        field,
                        "an expression must be the whole value; join text with ~",
                    ));
                };
                let compiled =
                    Expression::compile(inner, names).map_err(|why| FieldError::new(field, why))?;
                Ok(Self::Expression(compiled, text.clone()))
            }
            Value::Array(items) => {
                let items = items.iter().enumerate();
                let forms = items
                    .map(|(index, item)| Self::compile(item, &format!("{field}[{index}]"), names));
                Ok(Self::List(forms.collect::<Result<_, _>>()?))
            }
            Value::Object(fields) => Ok(Self::Mapping(
                Mapping::compile(fields, field, names)?.into(),
            )),
            constant => Ok(Self::Constant(constant.clone())),
        }
    }

    /// Whether it is a mapping that can give this field.
    pub(super) fn has_field(&self, name: &str) -> bool {
        let Self::Mapping(mapping) = self else {
            return false;
        };
        mapping.fields.iter().any(|(key, _)| key == name)
    }

    /// What comes to nothing is left out of the list or the mapping around it.
    pub(super) fn evaluate(&self, scope: &Scope, left: &mut Allowance) -> Result<Value, String> {
        match self {
            Self::Constant(value) => {
                left.spend(value.as_str().map_or(0, str::len))?;
                Ok(value.clone())
            }
            Self::Expression(expression, text) => expression
                .evaluate(scope, left)
                .map_err(|why| format!("{text}: {why}")),
            Self::Mapping(mapping) => mapping.evaluate(scope, left),
            Self::List(forms) => {
                let mut items = Vec::new();
                for form in forms {
                    match form {
                        Self::Mapping(mapping) => mapping.repeat(0, scope, left, &mut items)?,
                        single => items.push(single.evaluate(scope, left)?),
                    }
                }
                items.retain(|item| !item.is_null());
                Ok(items.into())
            }
        }
    }
}

impl Mapping {
    fn compile(
        fields: &Map<String, Value>,
        parent: &str,
        outer: &[&str],
    ) -> Result<Self, FieldError> {
        let mut mapping = Self::default();
        let mut names = outer.to_vec();
        if let Some(each) = fields.get("$each") {
            let field = format!("{parent}.$each");
            if !parent.ends_with(']') {
                return Err(FieldError::new(
                    field,
                    "only an item of a list can be repeated",
                ));
            }
            mapping.each = bindings(each, &field, &mut names)?;
        }
        if let Some(values) = fields.get("$let") {
            mapping.bindings = bindings(values, &format!("{parent}.$let"), &mut names)?;
        }
        for (key, value) in fields {
            let field = format!("{parent}.{key}");
            let form = || Form::compile(value, &field, &names);
            match key.as_str() {
                "$each" | "$let" => {}
                "$if" => mapping.condition = Some(form()?),
                "$merge" => mapping.merged = Some(form()?),
                _ if key.starts_with('$') => {
                    return Err(FieldError::new(
                        field,
                        "unknown; use $each, $let, $if or $merge",
                    ));
                }
                _ => mapping.fields.push((key.clone(), form()?)),
            }
        }
        if mapping.merged.is_some() && !mapping.fields.is_empty() {
            return Err(FieldError::new(
                parent,
                "put the fields beside $merge into its list",
            ));
        }
        Ok(mapping)
    }

    /// Adds it once for each combination of the values of `$each`, from the one at `depth` on.
    fn repeat(
        &self,
        depth: usize,
        scope: &Scope,
        left: &mut Allowance,
        items: &mut Vec<Value>,
    ) -> Result<(), String> {
        let Some((name, list)) = self.each.get(depth) else {
            items.push(self.evaluate(scope, left)?);
            return Ok(());
        };
        let values = match list.evaluate(scope, left)? {
            Value::Array(values) => values,
            Value::Null => Vec::new(),
            _ => return Err(format!("$each: {name} must be a list")),
        };
        let mut scope = scope.clone();
        for value in &values {
            scope.set(name, value);
            self.repeat(depth + 1, &scope, left, items)?;
        }
        Ok(())
    }

    fn evaluate(&self, outer: &Scope, left: &mut Allowance) -> Result<Value, String> {
        let mut scope = outer.clone();
        for (name, form) in &self.bindings {
            let value = form.evaluate(&scope, left)?;
            scope.set(name, &value);
        }
        if let Some(condition) = &self.condition
            && !is_true(&condition.evaluate(&scope, left)?)
        {
            return Ok(Value::Null);
        }
        if let Some(merged) = &self.merged {
            let Value::Array(layers) = merged.evaluate(&scope, left)? else {
                return Err("$merge must be a list".into());
            };
            return Ok(layers.into_iter().fold(Value::Null, merge));
        }
        let mut fields = Map::new();
        for (key, form) in &self.fields {
            left.spend(key.len())?;
            match form.evaluate(&scope, left)? {
                Value::Null => {}
                value => _ = fields.insert(key.clone(), value),
            }
        }
        Ok(fields.into())
    }
}

/// A list, since each may use those before it. Each is added to `names`.
fn bindings<'a>(
    value: &'a Value,
    field: &str,
    names: &mut Vec<&'a str>,
) -> Result<Vec<Binding>, FieldError> {
    let malformed = || {
        FieldError::new(
            field,
            "must be a list of up to 32 items such as `- name: ${...}`",
        )
    };
    let items = value.as_array().filter(|items| items.len() <= 32);
    let mut bindings = Vec::new();
    for (index, item) in items.ok_or_else(malformed)?.iter().enumerate() {
        let only = item.as_object().filter(|fields| fields.len() == 1);
        let (name, value) = only
            .and_then(|fields| fields.iter().next())
            .ok_or_else(malformed)?;
        let form = Form::compile(value, &format!("{field}[{index}].{name}"), names)?;
        names.push(name);
        bindings.push((name.clone(), form));
    }
    Ok(bindings)
}

fn is_true(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(flag) => *flag,
        Value::Number(_) => *value != 0,
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
    }
}

/// As Kubernetes merges a patch into a pod: mappings by key, and lists by their items' `name`.
fn merge(base: Value, over: Value) -> Value {
    match (base, over) {
        (base, Value::Null) => base,
        (Value::Object(mut base), Value::Object(over)) => {
            for (key, field) in over {
                let below = base.remove(&key).unwrap_or_default();
                base.insert(key, merge(below, field));
            }
            base.into()
        }
        (Value::Array(mut base), Value::Array(over)) => {
            let own = base.len();
            for item in over {
                let name = item.get("name");
                let mut candidates = base[..own].iter_mut();
                match candidates.find(|below| name.is_some() && below.get("name") == name) {
                    Some(below) => *below = merge(below.take(), item),
                    None => base.push(item),
                }
            }
            base.into()
        }
        (_, over) => over,
    }
}
