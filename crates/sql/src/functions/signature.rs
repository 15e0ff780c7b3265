//! Signatures, and the choice among a function's overloads.
//!
//! `array(T), bigint?, fn(T): U -> array(U)` takes an array, perhaps a bigint, and a lambda. A last
//! parameter that ends in `...` can repeat. A name in capitals is one type throughout a call: the
//! narrowest that holds all of its arguments. Some such names allow only a [family](family) of
//! types. `any` is whatever it is given, each time anew.

use itertools::Itertools;

use super::{Call, Overload};
use crate::Result;
use crate::cast::coerce;
use crate::closure::Lambda;
use crate::error::invalid;
use crate::typed::Typed;
use crate::types::Type;

pub(super) struct Signature {
    parameters: Vec<Pattern>,
    required: usize,
    repeats: bool,
    returns: Pattern,
    pub parameters_text: &'static str,
    pub returns_text: &'static str,
}

enum Pattern {
    Any,
    Exact(Type),
    Variable(&'static str),
    /// `array`, `map` or `row`, and what is within.
    Nested(&'static str, Vec<Pattern>),
    Lambda(Vec<Pattern>, Box<Pattern>),
}

/// The test for the types that a variable allows, and its type when all of its arguments are NULL.
fn family(variable: &str) -> (fn(&Type) -> bool, Type) {
    use Type::*;
    match variable {
        "INT" => (Type::is_integer, BigInt),
        "FLOAT" => (Type::is_float, Double),
        "DECIMAL" => (|ty| matches!(ty, Decimal(..)), Decimal(1, 0)),
        "NUMBER" => (Type::is_numeric, BigInt),
        "TEXT" => (|ty| matches!(ty, Varchar(_)), Type::VARCHAR),
        "ORDERED" => (Type::is_orderable, Unknown),
        "INTERVAL" => (|ty| matches!(ty, Months | Duration), Duration),
        "ZONED" => (|ty| matches!(ty, Zoned(..)), Type::utc(3)),
        "TIMESTAMP" => (|ty| matches!(ty, Timestamp(_)), Timestamp(3)),
        "DATED" => (|ty| matches!(ty, Date | Timestamp(_) | Zoned(..)), Timestamp(3)),
        "TEMPORAL" => (|ty| matches!(ty, Date | Time(_) | Timestamp(_) | Zoned(..)), Timestamp(3)),
        _ => (|_| true, Unknown),
    }
}

impl Signature {
    /// Panics on a malformed signature, which any test would meet: all are parsed together.
    pub(super) fn parse(text: &'static str) -> Self {
        let (parameters_text, returns_text) =
            text.split_once("->").expect("a signature has an arrow");
        let (parameters_text, returns_text) = (parameters_text.trim(), returns_text.trim());
        let written = split(parameters_text);
        Self {
            parameters: written
                .iter()
                .map(|parameter| Pattern::parse(parameter.trim_end_matches(['?', '.'])))
                .collect(),
            required: written.iter().filter(|parameter| !parameter.contains('?')).count(),
            repeats: parameters_text.ends_with("..."),
            returns: Pattern::parse(returns_text),
            parameters_text,
            returns_text,
        }
    }

    fn parameter(&self, index: usize) -> &Pattern {
        &self.parameters[index.min(self.parameters.len() - 1)]
    }

    /// The variables' types, if the arguments that are not lambdas fit.
    fn fit(&self, arguments: &[Argument]) -> Option<Variables> {
        if arguments.len() < self.required
            || (arguments.len() > self.parameters.len() && !self.repeats)
        {
            return None;
        }
        let mut variables = Variables::default();
        let fits = arguments.iter().enumerate().all(|(index, argument)| {
            match (self.parameter(index), argument) {
                (Pattern::Lambda(parameters, _), Argument::Lambda(count)) => {
                    parameters.len() == *count
                }
                (pattern, Argument::Value(value)) => variables.learn(pattern, &value.ty),
                _ => false,
            }
        });
        fits.then_some(variables)
    }
}

/// Splits at the commas that are outside parentheses.
fn split(list: &'static str) -> Vec<&'static str> {
    let mut depth = 0;
    let is_separator = |character| {
        depth += i32::from(character == '(') - i32::from(character == ')');
        depth == 0 && character == ','
    };
    list.split(is_separator).map(str::trim).filter(|part| !part.is_empty()).collect()
}

impl Pattern {
    fn parse(text: &'static str) -> Self {
        let all = |list| split(list).into_iter().map(Self::parse).collect();
        match text.split_once('(') {
            Some(("fn", rest)) => {
                let (parameters, returns) = rest.split_once("): ").expect("a lambda has a result");
                Self::Lambda(all(parameters), Box::new(Self::parse(returns)))
            }
            Some((kind @ ("array" | "map" | "row"), rest)) => {
                Self::Nested(kind, all(&rest[..rest.len() - 1]))
            }
            _ if text == "any" => Self::Any,
            _ if text.starts_with(char::is_uppercase) => Self::Variable(text),
            _ => Self::Exact(Type::parse(text).expect("a signature names known types")),
        }
    }
}

#[derive(Default)]
struct Variables(Vec<(&'static str, Type)>);

impl Variables {
    /// Widens the variables of `pattern` to hold `ty`, and says whether they can.
    fn learn(&mut self, pattern: &Pattern, ty: &Type) -> bool {
        match (pattern, ty) {
            (Pattern::Lambda(..), _) => false,
            (Pattern::Any, _) | (_, Type::Unknown) => true,
            (Pattern::Exact(exact), _) => ty.coerces_to(exact),
            (Pattern::Variable(name), _) => {
                let known = self.0.iter().position(|(known, _)| known == name);
                let wider =
                    known.map_or(Some(ty.clone()), |known| self.0.remove(known).1.common(ty));
                wider.filter(family(name).0).map(|wider| self.0.push((name, wider))).is_some()
            }
            (Pattern::Nested("array", within), Type::Array(_))
            | (Pattern::Nested("map", within), Type::Map(..))
            | (Pattern::Nested("row", within), Type::Row(_)) => {
                let children = ty.children();
                within.len() == children.len()
                    && within.iter().zip(children).all(|(pattern, ty)| self.learn(pattern, ty))
            }
            _ => false,
        }
    }

    /// The type that `pattern` stands for, where it is met by a value of type `given`.
    fn apply(&self, pattern: &Pattern, given: &Type) -> Type {
        match pattern {
            Pattern::Any | Pattern::Lambda(..) => given.clone(),
            Pattern::Exact(exact) => exact.clone(),
            Pattern::Variable(name) => self
                .0
                .iter()
                .find(|(known, _)| known == name)
                .map_or_else(|| family(name).1, |(_, ty)| ty.clone()),
            Pattern::Nested(kind, within) => {
                let given = given.children();
                let child = |index: usize| {
                    self.apply(&within[index], given.get(index).unwrap_or(&&Type::Unknown))
                };
                match *kind {
                    "array" => Type::array(child(0)),
                    "map" => Type::map(child(0), child(1)),
                    _ => Type::row((0..within.len()).map(child)),
                }
            }
        }
    }
}

pub(crate) enum Argument {
    Value(Typed),
    /// With its number of parameters. Its body is bound once their types are known.
    Lambda(usize),
}

/// Binds the lambda at a position, given its parameters' types.
pub(crate) type BindLambda<'a> = dyn FnMut(usize, Vec<Type>) -> Result<Lambda> + 'a;

/// The first overload that fits, and the arguments as it takes them.
pub(crate) fn resolve(
    overloads: &'static [Overload],
    arguments: Vec<Argument>,
    bind: &mut BindLambda,
) -> Result<(&'static Overload, Call)> {
    let fitting =
        overloads.iter().find_map(|overload| Some((overload, overload.signature.fit(&arguments)?)));
    let (overload, mut variables) = fitting.ok_or_else(|| mismatch(overloads, &arguments))?;
    let (name, signature) = (overload.name, &overload.signature);

    let mut lambdas: Vec<Option<Lambda>> = signature.parameters.iter().map(|_| None).collect();
    // A lambda's result can widen its own parameters, as in reduce, and it is then bound again.
    for round in 0.. {
        let mut is_settled = true;
        for (index, pattern) in signature.parameters.iter().enumerate().take(arguments.len()) {
            let Pattern::Lambda(parameters, returns) = pattern else {
                continue;
            };
            let types = parameters
                .iter()
                .map(|parameter| variables.apply(parameter, &Type::Unknown))
                .collect_vec();
            if lambdas[index].as_ref().is_some_and(|bound| {
                bound.parameters.iter().map(|parameter| &parameter.ty).eq(&types)
            }) {
                continue;
            }
            let lambda = bind(index, types)?;
            if round > 2 || !variables.learn(returns, &lambda.body.ty) {
                return Err(invalid!(
                    "the lambda of {name}({}) cannot return {}",
                    signature.parameters_text,
                    lambda.body.ty
                ));
            }
            lambdas[index] = Some(lambda);
            is_settled = false;
        }
        if is_settled {
            break;
        }
    }

    let mut call = Call {
        name,
        values: Vec::new(),
        lambdas: Vec::new(),
        returns: variables.apply(&signature.returns, &Type::Unknown),
    };
    let fitted = |value: Typed, pattern| {
        let ty = variables.apply(pattern, &value.ty);
        coerce(value, &ty)
    };
    for (index, argument) in arguments.into_iter().enumerate() {
        match (argument, signature.parameter(index), lambdas.get_mut(index).and_then(Option::take))
        {
            (Argument::Value(value), pattern, _) => call.values.push(fitted(value, pattern)?),
            (_, Pattern::Lambda(_, returns), Some(Lambda { parameters, body })) => {
                call.lambdas.push(Lambda { parameters, body: fitted(body, returns)? });
            }
            _ => {}
        }
    }
    Ok((overload, call))
}

fn mismatch(overloads: &[Overload], arguments: &[Argument]) -> crate::Error {
    let describe = |argument: &Argument| match argument {
        Argument::Value(value) => value.ty.to_string(),
        Argument::Lambda(count) => format!("a lambda of {count}"),
    };
    let given = arguments.iter().take(10).map(describe).join(", ");
    let has_json = arguments
        .iter()
        .any(|argument| matches!(argument, Argument::Value(Typed { ty: Type::Json, .. })));
    let advice = if has_json {
        ". CAST a json value to the type that it holds, or declare that type for its column"
    } else {
        ""
    };
    match overloads[0].name.strip_prefix('$') {
        Some(operator) => invalid!("cannot apply the operator '{operator}' to ({given}){advice}"),
        None => {
            let expected = overloads
                .iter()
                .map(|overload| format!("({})", overload.signature.parameters_text))
                .join(" or ");
            invalid!("{} cannot take ({given}): it takes {expected}{advice}", overloads[0].name)
        }
    }
}
