//! Function calls.

use datafusion::logical_expr::Expr;
use datafusion::sql::sqlparser::ast::{
    self, DuplicateTreatment, FunctionArg, FunctionArgExpr, FunctionArgumentClause,
    FunctionArguments, Ident, ListAggOnOverflow, NullTreatment,
};
use itertools::Itertools;

use super::query::sort_key;
use super::scope::Frame;
use super::{Aggregation, Binder, Lookup, name_parts};
use crate::cast::{as_instants, cast, coerce, store};
use crate::closure::{Lambda, share};
use crate::datum::{Datum, NANOS_PER_MILLI};
use crate::error::{ensure, excerpt, invalid, refuse, unsupported};
use crate::functions::{self, Argument, Body, Call, Overload};
use crate::typed::Typed;
use crate::types::Type;
use crate::{Result, SqlFunction, operators};

/// The values that are written without parentheses.
const NILADIC: [&str; 8] = [
    "current_catalog",
    "current_date",
    "current_schema",
    "current_time",
    "current_timestamp",
    "current_user",
    "localtime",
    "localtimestamp",
];

pub(super) fn is_niladic(name: &Ident) -> bool {
    name.quote_style.is_none()
        && NILADIC.iter().any(|niladic| niladic.eq_ignore_ascii_case(&name.value))
}

/// What is between a call's parentheses.
#[derive(Default)]
struct Arguments<'a> {
    values: Vec<&'a ast::Expr>,
    has_star: bool,
    distinct: bool,
    order_by: &'a [ast::OrderByExpr],
}

impl<'a> Arguments<'a> {
    fn of(function: &'a ast::Function) -> Result<Self> {
        let mut arguments = Self { order_by: &function.within_group, ..Self::default() };
        let list = match &function.args {
            FunctionArguments::None => return Ok(arguments),
            FunctionArguments::List(list)
                if function.parameters == FunctionArguments::None && !function.uses_odbc_syntax =>
            {
                list
            }
            _ => return Err(unsupported!("{}", excerpt(&function.to_string()))),
        };
        arguments.distinct = list.duplicate_treatment == Some(DuplicateTreatment::Distinct);
        for argument in &list.args {
            match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => arguments.values.push(value),
                FunctionArg::Unnamed(FunctionArgExpr::Wildcard) if list.args.len() == 1 => {
                    arguments.has_star = true
                }
                other => return Err(unsupported!("the argument {}", excerpt(&other.to_string()))),
            }
        }
        for clause in &list.clauses {
            match clause {
                FunctionArgumentClause::OrderBy(keys) if arguments.order_by.is_empty() => {
                    arguments.order_by = keys
                }
                FunctionArgumentClause::OnOverflow(ListAggOnOverflow::Error) => {}
                other => return Err(unsupported!("{}", excerpt(&other.to_string()))),
            }
        }
        Ok(arguments)
    }
}

impl<'a> Binder<'a> {
    pub(super) fn call(&mut self, function: &'a ast::Function) -> Result<Typed> {
        let parts = name_parts(&function.name)?;
        let name = parts.iter().map(|part| part.value.to_ascii_lowercase()).join(".");
        let arguments = Arguments::of(function)?;
        ensure!(!arguments.has_star || name == "count", "only count takes * as its argument");
        ensure!(
            function.within_group.is_empty() || name == "listagg",
            "only listagg takes WITHIN GROUP"
        );
        let overloads = functions::overloads(&name)
            .filter(|_| !name.starts_with('$') || name.starts_with("$json_"));
        if let Some(overloads) = overloads.filter(|overloads| !overloads[0].is_scalar()) {
            return self.aggregate_call(function, overloads, arguments);
        }
        ensure!(
            !arguments.distinct
                && arguments.order_by.is_empty()
                && function.filter.is_none()
                && function.over.is_none()
                && function.null_treatment.is_none(),
            "{name} is not an aggregate or window function"
        );
        match (name.as_str(), &arguments.values[..]) {
            ("row", fields @ [_, ..]) => operators::row(self.expressions(fields.iter().copied())?),
            ("try", [guarded]) => operators::attempt(self.expression(guarded)?),
            ("grouping", keys @ [_, ..]) => self.grouping(keys),
            (crate::syntax::CHAIN, parts) => {
                operators::chain(self.expressions(parts.iter().copied())?)
            }
            ("normalize", [text, ast::Expr::Identifier(form)]) => {
                functions::call("normalize", [self.expression(text)?, Typed::text(&form.value)])
            }
            ("now" | "current_timezone", []) => self.session_value(&name, None),
            (_, []) if NILADIC.contains(&name.as_str()) => self.session_value(&name, None),
            ("current_timestamp" | "localtimestamp" | "localtime", [precision]) => {
                let precision = self
                    .expression(precision)?
                    .constant_integer()
                    .filter(|digits| (0..=9).contains(digits));
                self.session_value(
                    &name,
                    Some(
                        precision.ok_or_else(|| invalid!("{name} takes a precision from 0 to 9"))?
                            as u8,
                    ),
                )
            }
            (_, values) => match overloads {
                Some(overloads) => {
                    let (overload, call) = self.resolve_call(overloads, values)?;
                    overload.apply(call)
                }
                None => self.stored_call(parts, values),
            },
        }
    }

    pub(super) fn session_value(&mut self, name: &str, precision: Option<u8>) -> Result<Typed> {
        let context = self.environment.context;
        let text = |value: &Option<String>| Typed::literal(&value.as_deref().into(), Type::VARCHAR);
        let precision = precision.unwrap_or(3);
        let ty = match name {
            "current_user" => return text(&context.user),
            "current_catalog" => return text(&context.catalog),
            "current_schema" => return text(&context.schema),
            "current_timezone" => return Ok(Typed::text("UTC")),
            "current_time" => return Err(invalid!("current_time is not supported: use localtime")),
            "current_date" => Type::Date,
            "localtime" => Type::Time(precision),
            "localtimestamp" => Type::Timestamp(precision),
            _ => Type::utc(precision),
        };
        self.reads_clock = true;
        let now =
            Datum::Time(i128::from(self.environment.now.timestamp_millis()) * NANOS_PER_MILLI);
        cast(Typed::literal(&now, Type::utc(3))?, &ty)
    }

    fn resolve_call(
        &mut self,
        overloads: &'static [Overload],
        values: &[&'a ast::Expr],
    ) -> Result<(&'static Overload, Call)> {
        let mut arguments = Vec::new();
        for value in values {
            arguments.push(match as_lambda(value) {
                Some(lambda) => Argument::Lambda(lambda.params.len()),
                None => Argument::Value(self.expression(value)?),
            });
        }
        functions::resolve(overloads, arguments, &mut |index, types| {
            let lambda = as_lambda(values[index])
                .ok_or_else(|| invalid!("argument {} must be a lambda", index + 1))?;
            refuse(&[(
                lambda.params.iter().any(|parameter| parameter.data_type.is_some()),
                "a type on a lambda's parameter",
            )])?;
            let names = lambda.params.iter().map(|parameter| parameter.name.value.clone());
            let around = self.collected.take();
            let bound = Lambda::build(types, |parameters| {
                self.in_frame(Frame::Variables(names.zip(parameters).collect()), |binder| {
                    binder.expression(&lambda.body)
                })
            });
            self.collected = around;
            bound
        })
    }

    fn aggregate_call(
        &mut self,
        function: &'a ast::Function,
        overloads: &'static [Overload],
        arguments: Arguments<'a>,
    ) -> Result<Typed> {
        let name = overloads[0].name;
        let is_windowed = function.over.is_some();
        let collected = self
            .collected
            .as_mut()
            .filter(|collected| !(collected.in_aggregate || is_windowed && collected.in_window));
        let collected = collected.ok_or_else(|| {
            invalid!("{name} belongs in SELECT, HAVING or ORDER BY, and not inside another")
        })?;
        let around = (collected.in_aggregate, collected.in_window);
        (collected.in_aggregate, collected.in_window) = (!is_windowed, true);

        let (overload, call) = self.resolve_call(overloads, &arguments.values)?;
        let filter =
            function.filter.as_ref().map(|filter| self.condition(filter, "FILTER")).transpose()?;
        let order = arguments
            .order_by
            .iter()
            .map(|key| {
                // With DISTINCT, the key has to stay equal to the argument.
                let value = self.expression(&key.expr)?;
                sort_key(key, if arguments.distinct { value } else { as_instants(value)? })
            })
            .collect::<Result<Vec<_>>>()?;
        let window = function.over.as_ref().map(|over| self.window(over)).transpose()?;
        let collected = self.collected.get_or_insert_default();
        (collected.in_aggregate, collected.in_window) = around;

        refuse(&[(
            is_windowed && !order.is_empty(),
            "ORDER BY among the arguments of a window function",
        )])?;
        let takes_null_treatment =
            ["lag", "lead", "first_value", "last_value", "nth_value"].contains(&name);
        ensure!(
            function.null_treatment.is_none() || takes_null_treatment,
            "{name} cannot IGNORE or RESPECT NULLS"
        );
        let define = match overload.body {
            Body::Aggregate(define) => define,
            Body::Window(define) if !arguments.distinct && filter.is_none() => define,
            _ => return Err(invalid!("{name} cannot have DISTINCT or FILTER")),
        };
        let ignores_nulls = function.null_treatment == Some(NullTreatment::IgnoreNulls);
        define(
            &mut Aggregation {
                binder: self,
                distinct: arguments.distinct,
                order,
                filter,
                window,
                ignores_nulls,
            },
            call,
        )
    }

    fn grouping(&mut self, keys: &[&'a ast::Expr]) -> Result<Typed> {
        ensure!(keys.len() < 32, "GROUPING takes at most 31 arguments");
        let keys: Vec<_> =
            self.expressions(keys.iter().copied())?.into_iter().map(|key| key.expr).collect();
        let mut column = self.new_column("grouping");
        let collected = self.collected.as_mut().filter(|collected| !collected.in_aggregate);
        let groupings = &mut collected
            .ok_or_else(|| invalid!("GROUPING belongs in SELECT, HAVING or ORDER BY"))?
            .groupings;
        match groupings.iter().find(|(known, _)| *known == keys) {
            Some((_, known)) => column = known.clone(),
            None => groupings.push((keys, column.clone())),
        }
        Ok(Typed::new(Expr::Column(column), Type::Integer))
    }

    fn stored_call(&mut self, name: Vec<Ident>, values: &[&'a ast::Expr]) -> Result<Typed> {
        let SqlFunction { name, parameters, returns, body } =
            match self.environment.functions.get(&name) {
                None => return Err(self.wait_for(Lookup::Function(name))),
                Some(None) => return Err(functions::unknown(&name.iter().join("."))),
                Some(Some(function)) => function,
            };
        ensure!(
            values.len() == parameters.len(),
            "function {name} takes {} arguments, not {}",
            parameters.len(),
            values.len()
        );
        let mut arguments = Vec::new();
        for (value, (parameter, data_type)) in
            self.expressions(values.iter().copied())?.into_iter().zip(parameters)
        {
            let ty = Type::from_arrow(data_type)?;
            // An inferred table has only bigints, which should still reach a function of integers.
            let narrows = value.ty.is_integer() && ty.is_integer();
            ensure!(
                narrows || value.ty.coerces_to(&ty),
                "parameter {parameter} of function {name} has type {ty}, not {}",
                value.ty
            );
            arguments.push(if narrows { cast(value, &ty)? } else { coerce(value, &ty)? });
        }
        share(arguments, |arguments| {
            let variables =
                parameters.iter().map(|(name, _)| name.clone()).zip(arguments).collect();
            let result = self.inlined(format!("function {name}"), |binder| {
                binder.in_frame(Frame::Variables(variables), |binder| binder.expression(body))
            })?;
            store(result, &Type::from_arrow(returns)?)
        })
    }
}

fn as_lambda(expr: &ast::Expr) -> Option<&ast::LambdaFunction> {
    match expr {
        ast::Expr::Lambda(lambda) => Some(lambda),
        ast::Expr::Nested(inner) => as_lambda(inner),
        _ => None,
    }
}
