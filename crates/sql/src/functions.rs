//! Trino's functions. Only what is listed here can be called: DataFusion's own are reached through
//! an entry that was checked against Trino, or not at all.
//!
//! An entry has a name, a [signature](signature) and a body, and each family adds its own.

mod aggregate;
mod array;
mod binary;
mod collecting;
mod conditional;
mod datetime;
mod format;
mod json;
mod json_standard;
mod lambda;
mod lookup;
mod map;
mod math;
mod regexp;
mod signature;
mod sliding;
mod string;
mod url;
mod window;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use arrow::array::ArrayRef;
use datafusion::execution::SessionState;
use itertools::Itertools;

use crate::bind::Aggregation;
use crate::closure::Lambda;
use crate::datum::Datum;
use crate::error::invalid;
use crate::kernel::{Batch, Kernel, Nulls, Row};
use crate::limits::MAX_VALUE_BYTES;
use crate::typed::Typed;
use crate::types::Type;
use crate::{Error, Result};
pub use lambda::any_match_body;
pub(crate) use lookup::ordinals;
use signature::Signature;
pub(crate) use signature::{Argument, resolve};

/// The fields of EXTRACT, each of which is also a function.
pub(crate) const EXTRACT_FIELDS: [&str; 17] = [
    "year",
    "quarter",
    "month",
    "week",
    "day",
    "day_of_month",
    "day_of_week",
    "dow",
    "day_of_year",
    "doy",
    "year_of_week",
    "yow",
    "hour",
    "minute",
    "second",
    "timezone_hour",
    "timezone_minute",
];

static REGISTRY: LazyLock<Registry> = LazyLock::new(|| {
    let mut registry = Registry::default();
    let families = [
        string::register,
        binary::register,
        regexp::register,
        url::register,
        format::register,
        math::register,
        datetime::register,
        lookup::register,
        array::register,
        map::register,
        lambda::register,
        json::register,
        json_standard::register,
        conditional::register,
        aggregate::register,
        collecting::register,
        window::register,
    ];
    families.into_iter().for_each(|register| register(&mut registry));
    registry
});

type RowBody = for<'a> fn(&'a Row<'a>) -> Result<Datum<'a>>;
type AggregateBody = fn(&mut Aggregation, Call) -> Result<Typed>;

#[derive(Clone, Copy)]
pub(crate) enum Body {
    Rows(Nulls, RowBody),
    Volatile(RowBody),
    /// NULL if any argument is.
    Batch(fn(&Batch) -> Result<ArrayRef>),
    /// Written in terms of other expressions.
    Composed(fn(Call) -> Result<Typed>),
    Aggregate(AggregateBody),
    Window(AggregateBody),
}

pub(crate) struct Overload {
    pub name: &'static str,
    signature: Signature,
    pub body: Body,
}

/// A call whose arguments have the types of its signature.
pub(crate) struct Call {
    pub name: &'static str,
    /// The arguments other than lambdas.
    pub values: Vec<Typed>,
    pub lambdas: Vec<Lambda>,
    pub returns: Type,
}

impl Call {
    /// A copy of an argument.
    fn value(&self, index: usize) -> Typed {
        self.values[index].clone()
    }

    /// This call, computed by `body`, for a function that has to work out its own result type.
    fn returning(self, returns: Type, body: RowBody) -> Result<Typed> {
        Kernel::rows(self.name, returns, Nulls::Propagate, body).call(self.values)
    }
}

impl Overload {
    pub(crate) fn is_scalar(&self) -> bool {
        !matches!(self.body, Body::Aggregate(_) | Body::Window(_))
    }

    pub(crate) fn apply(&self, call: Call) -> Result<Typed> {
        match self.body {
            Body::Rows(nulls, body) => {
                Kernel::rows(call.name, call.returns, nulls, body).call(call.values)
            }
            Body::Volatile(body) => Kernel::rows(call.name, call.returns, Nulls::Propagate, body)
                .volatile()
                .call(call.values),
            Body::Batch(body) => {
                Kernel::batch(call.name, call.returns, body).strict().call(call.values)
            }
            Body::Composed(body) => body(call),
            Body::Aggregate(_) | Body::Window(_) => {
                Err(invalid!("{} is not a scalar function", call.name))
            }
        }
    }
}

/// Overloads are tried in the order of their adding, so narrower types go first.
///
/// `names` has a function's aliases, and `signatures` the overloads that share a body, each split at `|`.
#[derive(Default)]
struct Registry(BTreeMap<&'static str, Vec<Overload>>);

impl Registry {
    fn add(&mut self, names: &'static str, signatures: &'static str, body: Body) {
        for (name, signature) in names.split('|').cartesian_product(signatures.split('|')) {
            let overload = Overload { name, signature: Signature::parse(signature.trim()), body };
            self.0.entry(name).or_default().push(overload);
        }
    }

    /// A function of one row's arguments, which is NULL if any of them is.
    fn strict(&mut self, names: &'static str, signatures: &'static str, body: RowBody) {
        self.add(names, signatures, Body::Rows(Nulls::Propagate, body));
    }

    /// A function of one row's arguments, which is given NULLs too.
    fn nullable(&mut self, names: &'static str, signatures: &'static str, body: RowBody) {
        self.add(names, signatures, Body::Rows(Nulls::Given, body));
    }

    fn composed(
        &mut self,
        names: &'static str,
        signatures: &'static str,
        body: fn(Call) -> Result<Typed>,
    ) {
        self.add(names, signatures, Body::Composed(body));
    }

    fn aggregate(&mut self, names: &'static str, signatures: &'static str, body: AggregateBody) {
        self.add(names, signatures, Body::Aggregate(body));
    }
}

/// The overloads of a built-in function, by its name in lower case. Those of operators start with `$`.
pub(crate) fn overloads(name: &str) -> Option<&'static [Overload]> {
    REGISTRY.0.get(name).map(Vec::as_slice)
}

/// A call of a built-in scalar function that takes no lambda.
pub(crate) fn call(name: &str, values: impl IntoIterator<Item = Typed>) -> Result<Typed> {
    let arguments = values.into_iter().map(Argument::Value).collect();
    let overloads = overloads(name).ok_or_else(|| unknown(name))?;
    let (overload, call) =
        resolve(overloads, arguments, &mut |_, _| Err(invalid!("{name} takes a lambda")))?;
    overload.apply(call)
}

pub(crate) fn unknown(name: &str) -> Error {
    let name = crate::error::excerpt(name);
    let distances =
        REGISTRY.0.keys().map(|known| (strsim::levenshtein(known, &name.to_lowercase()), known));
    let nearest =
        distances.min().filter(|(distance, known)| *distance <= 2 && !known.starts_with('$'));
    let hint = nearest.map_or("SHOW FUNCTIONS lists those that are".into(), |(_, known)| {
        format!("did you mean {known}?")
    });
    invalid!("function {name} is not known: {hint}")
}

/// Refuses to make a value of that many bytes, if it is too many.
pub(crate) fn check_length(bytes: usize) -> Result<()> {
    if bytes > MAX_VALUE_BYTES {
        return Err(Error::TooLarge(format!(
            "a function would make a value of more than {} MiB",
            MAX_VALUE_BYTES >> 20
        )));
    }
    Ok(())
}

fn join_texts<'a>(
    parts: impl Iterator<Item = &'a Datum<'a>>,
    separator: &'a str,
) -> Result<Datum<'static>> {
    let mut joined = String::new();
    for part in Itertools::intersperse(parts.map(Datum::text), separator) {
        check_length(joined.len() + part.len())?;
        joined.push_str(part);
    }
    Ok(joined.into())
}

/// One overload of a built-in function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FunctionInfo {
    /// Its name.
    pub name: String,
    /// The type that it returns. A name in capitals stands for a family of types.
    pub return_type: String,
    /// The types that it takes, with commas between them.
    pub argument_types: String,
    /// `scalar`, `aggregate` or `window`.
    pub kind: String,
    /// Whether the same arguments always give the same result.
    pub deterministic: bool,
}

/// The built-in functions, in order of name.
pub fn functions(_: &SessionState) -> Vec<FunctionInfo> {
    let describe = |overload: &Overload| FunctionInfo {
        name: overload.name.into(),
        return_type: overload.signature.returns_text.into(),
        argument_types: overload.signature.parameters_text.into(),
        kind: match overload.body {
            Body::Aggregate(_) => "aggregate",
            Body::Window(_) => "window",
            _ => "scalar",
        }
        .into(),
        deterministic: !matches!(overload.body, Body::Volatile(_)),
    };
    REGISTRY
        .0
        .values()
        .flatten()
        .filter(|overload| !overload.name.starts_with('$'))
        .map(describe)
        .collect()
}
