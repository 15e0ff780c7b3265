//! Reads a DataFusion filter as a predicate over a record.

use aeroflight_sql::any_match_body;
use aerospike_arrow::{CompareOp, Literal, Operand, Predicate, Source, Step};
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::expr::{InList, ScalarFunction};
use datafusion::logical_expr::utils::{split_binary, split_conjunction};
use datafusion::logical_expr::{Between, BinaryExpr, Expr, Like, Operator};

use super::SetTable;
use super::need::{Collection, Need};
use crate::catalog::table::map_types;

/// One conjunct of a scan's filter.
#[derive(Debug, Clone)]
pub(super) struct Condition {
    pub(super) expr: Expr,
    /// True at least wherever `expr` is true or raises an error.
    pub(super) predicate: Option<Predicate>,
    /// The predicate and `expr` agree on every row.
    pub(super) is_equivalent: bool,
    pub(super) needs: Vec<Need>,
}

impl Condition {
    /// `None` if neither a filter expression nor an access path can make use of `expr`.
    pub(super) fn of(expr: &Expr, table: &SetTable) -> Option<Self> {
        let mut reader = Reader { table, element: None, subscripts: Vec::new() };
        let predicate = reader.predicate(expr);
        if predicate.is_some() && !reader.subscripts.is_empty() {
            // A subscript fails the query where its element is missing, so those records must come.
            let missing = reader.subscripts.into_iter().map(Predicate::IsNull);
            let predicate = Some(Predicate::Or(predicate.into_iter().chain(missing).collect()));
            return Some(Self { predicate, ..Self::opaque(expr) });
        }
        let needs = match &predicate {
            Some(predicate) => Need::all_of(predicate),
            None => reader.element_needs(expr).filter(|needs| !needs.is_empty())?,
        };
        Some(Self { expr: expr.clone(), is_equivalent: predicate.is_some(), predicate, needs })
    }

    pub(super) fn opaque(expr: &Expr) -> Self {
        Self { expr: expr.clone(), predicate: None, is_equivalent: false, needs: Vec::new() }
    }
}

struct Reader<'a> {
    table: &'a SetTable,
    /// Within a lambda, whose only column is an element of the array that it runs over.
    element: Option<Operand>,
    subscripts: Vec<Operand>,
}

impl<'a> Reader<'a> {
    #[recursive::recursive]
    fn predicate(&mut self, expr: &'a Expr) -> Option<Predicate> {
        let is = |operand, value| {
            Predicate::NotDistinct(operand, Operand::Literal(Literal::Boolean(value)))
        };
        Some(match expr {
            Expr::Alias(alias) => self.predicate(&alias.expr)?,
            Expr::Literal(ScalarValue::Boolean(value), _) => Predicate::Constant(*value),
            Expr::BinaryExpr(BinaryExpr { op: Operator::And, .. }) => {
                Predicate::And(self.each(split_conjunction(expr))?)
            }
            Expr::BinaryExpr(BinaryExpr { op: Operator::Or, .. }) => {
                Predicate::Or(self.each(split_binary(expr, Operator::Or))?)
            }
            Expr::BinaryExpr(comparison) => self.comparison(comparison)?,
            Expr::Not(inner) => not(self.predicate(inner)?),
            Expr::IsNull(inner) | Expr::IsUnknown(inner) => Predicate::IsNull(self.operand(inner)?),
            Expr::IsNotNull(inner) | Expr::IsNotUnknown(inner) => {
                not(Predicate::IsNull(self.operand(inner)?))
            }
            Expr::IsTrue(inner) => is(self.operand(inner)?, true),
            Expr::IsFalse(inner) => is(self.operand(inner)?, false),
            Expr::IsNotTrue(inner) => not(is(self.operand(inner)?, true)),
            Expr::IsNotFalse(inner) => not(is(self.operand(inner)?, false)),
            Expr::Between(Between { expr, negated, low, high }) => {
                let value = self.operand(expr)?;
                let above = Predicate::Compare(value.clone(), CompareOp::Ge, self.operand(low)?);
                let below = Predicate::Compare(value, CompareOp::Le, self.operand(high)?);
                not_if(*negated, Predicate::And(vec![above, below]))
            }
            Expr::InList(InList { expr, list, negated }) => {
                let members = list.iter().map(literal).collect::<Option<_>>()?;
                not_if(*negated, Predicate::In(self.operand(expr)?, members))
            }
            Expr::Like(like) => not_if(
                like.negated,
                Predicate::StartsWith(self.operand(&like.expr)?, like_prefix(like)?),
            ),
            Expr::ScalarFunction(call) if call.name() == "starts_with" => match &call.args[..] {
                [text, prefix] => Predicate::StartsWith(self.operand(text)?, string(prefix)?),
                _ => return None,
            },
            Expr::ScalarFunction(call) if call.name() == "contains" => match &call.args[..] {
                [array, element] => Predicate::Contains(self.operand(array)?, literal(element)?),
                _ => return None,
            },
            Expr::ScalarFunction(call) if call.name() == "any_match" => self.any_match(expr)?,
            _ => Predicate::Compare(
                self.operand(expr)?,
                CompareOp::Eq,
                Operand::Literal(Literal::Boolean(true)),
            ),
        })
    }

    fn each(&mut self, terms: Vec<&'a Expr>) -> Option<Vec<Predicate>> {
        terms.into_iter().map(|term| self.predicate(term)).collect()
    }

    fn comparison(&mut self, BinaryExpr { left, op, right }: &'a BinaryExpr) -> Option<Predicate> {
        if matches!(op, Operator::Eq | Operator::NotEq)
            && let Some(json) = self.json_scalar(left)
        {
            return Some(not_if(
                *op == Operator::NotEq,
                Predicate::JsonScalarEquals(json, string(right)?),
            ));
        }
        let (left, right) = (self.operand(left)?, self.operand(right)?);
        let op = match op {
            Operator::Eq => CompareOp::Eq,
            Operator::NotEq => CompareOp::Ne,
            Operator::Lt => CompareOp::Lt,
            Operator::LtEq => CompareOp::Le,
            Operator::Gt => CompareOp::Gt,
            Operator::GtEq => CompareOp::Ge,
            Operator::IsNotDistinctFrom => return Some(Predicate::NotDistinct(left, right)),
            Operator::IsDistinctFrom => return Some(not(Predicate::NotDistinct(left, right))),
            _ => return None,
        };
        Some(match left {
            Operand::Literal(_) => Predicate::Compare(right, mirrored(op), left),
            Operand::Column { .. } => Predicate::Compare(left, op, right),
        })
    }

    #[recursive::recursive]
    fn operand(&mut self, expr: &'a Expr) -> Option<Operand> {
        match expr {
            Expr::Alias(alias) => self.operand(&alias.expr),
            Expr::Literal(..) => literal(expr).map(Operand::Literal),
            Expr::Column(name) if self.element.is_none() => {
                let column = self.table.columns.iter().find(|column| column.name == name.name)?;
                let is_as_stored = match column.source {
                    Source::Key => self.table.known_keys.is_empty(),
                    Source::Record | Source::RawBin { .. } => false,
                    _ => true,
                };
                is_as_stored.then(|| Operand::Column { column: column.clone(), path: Vec::new() })
            }
            Expr::Column(_) => self.element.clone(),
            Expr::Cast(cast) => {
                let operand = self.operand(&cast.expr)?;
                is_widening(type_of(&operand)?, cast.field.data_type()).then_some(operand)
            }
            Expr::ScalarFunction(call) => self.nested_operand(call),
            _ => None,
        }
    }

    fn nested_operand(&mut self, call: &'a ScalarFunction) -> Option<Operand> {
        let is_subscript = match call.name() {
            "get_field" | "element_at" => false,
            "$subscript" => true,
            _ => return None,
        };
        let (parent, selectors) = call.args.split_first()?;
        let mut operand = self.operand(parent)?;
        for selector in selectors {
            let step = match (type_of(&operand)?, literal(selector)?) {
                (DataType::Struct(_), Literal::String(field)) => Step::Field(field),
                (DataType::Map(..), key) => Step::MapKey(key),
                (DataType::List(_), Literal::Integer(position)) if position > 0 => {
                    Step::Index(position - 1)
                }
                (DataType::List(_), Literal::Integer(position))
                    if position < 0 && !is_subscript =>
                {
                    Step::Index(position)
                }
                _ => return None,
            };
            operand = descend(operand, [step])?;
        }
        if is_subscript {
            self.subscripts.push(operand.clone());
        }
        Some(operand)
    }

    /// The json operand of `json_extract_scalar(json, 'path')`, followed down the path.
    fn json_scalar(&mut self, expr: &'a Expr) -> Option<Operand> {
        let Expr::ScalarFunction(call) = expr else {
            return None;
        };
        let ("json_extract_scalar", [json, path]) = (call.name(), &call.args[..]) else {
            return None;
        };
        let json = self.operand(json).filter(|json| type_of(json) == Some(&DataType::LargeUtf8))?;
        // A number may be a position or a key, which a filter expression tells apart.
        let steps = aeroflight_sql::json_path(&string(path)?)
            .filter(|steps| steps.iter().all(|step| step.parse::<i64>().is_err()))?;
        descend(json, steps.into_iter().map(Step::Field))
    }

    /// The array of an `any_match`, and its lambda as a predicate on the array's first element.
    fn lambda(&mut self, call: &'a Expr) -> Option<(Operand, Predicate)> {
        let (array, body) = any_match_body(call)?;
        let array = self.operand(array).filter(|_| self.element.is_none())?;
        let element = descend(array.clone(), [Step::Index(0)])?;
        let mut inner =
            Reader { table: self.table, element: Some(element), subscripts: Vec::new() };
        let body = inner.predicate(body)?;
        inner.subscripts.is_empty().then_some((array, body))
    }

    fn any_match(&mut self, call: &'a Expr) -> Option<Predicate> {
        let (array, body) = self.lambda(call)?;
        let Predicate::Compare(element, CompareOp::Eq, Operand::Literal(value)) = body else {
            return None;
        };
        match path_of(&element).get(path_of(&array).len() + 1..)? {
            [] => Some(Predicate::Contains(array, value)),
            [Step::Field(field)] => Some(Predicate::AnyFieldEquals(array, field.clone(), value)),
            _ => None,
        }
    }

    /// Tests on a collection that an index can serve although a filter expression cannot.
    fn element_needs(&mut self, expr: &'a Expr) -> Option<Vec<Need>> {
        let needs = match expr {
            Expr::ScalarFunction(call) if call.name() == "any_match" => {
                let (array, body) = self.lambda(expr)?;
                Need::all_of(&body)
                    .into_iter()
                    .filter_map(|need| need.on_any_element(&array))
                    .collect()
            }
            Expr::ScalarFunction(call) if call.name() == "contains" => {
                let [Expr::ScalarFunction(parts), element] = &call.args[..] else {
                    return None;
                };
                let collection = match parts.name() {
                    "map_keys" => Collection::MapKeys,
                    "map_values" => Collection::MapValues,
                    _ => return None,
                };
                vec![Need::member(
                    &self.operand(parts.args.first()?)?,
                    collection,
                    &literal(element)?,
                )?]
            }
            _ => return None,
        };
        self.subscripts.is_empty().then_some(needs)
    }
}

fn not(predicate: Predicate) -> Predicate {
    Predicate::Not(Box::new(predicate))
}

fn not_if(negated: bool, predicate: Predicate) -> Predicate {
    if negated { not(predicate) } else { predicate }
}

fn mirrored(op: CompareOp) -> CompareOp {
    match op {
        CompareOp::Lt => CompareOp::Gt,
        CompareOp::Le => CompareOp::Ge,
        CompareOp::Gt => CompareOp::Lt,
        CompareOp::Ge => CompareOp::Le,
        CompareOp::Eq | CompareOp::Ne => op,
    }
}

fn descend(mut operand: Operand, steps: impl IntoIterator<Item = Step>) -> Option<Operand> {
    let Operand::Column { path, .. } = &mut operand else {
        return None;
    };
    path.extend(steps);
    Some(operand)
}

pub(super) fn path_of(operand: &Operand) -> &[Step] {
    match operand {
        Operand::Column { path, .. } => path,
        Operand::Literal(_) => &[],
    }
}

/// The type of what a column's path leads to. Everything within json is json.
pub(super) fn type_of(operand: &Operand) -> Option<&DataType> {
    let Operand::Column { column, path } = operand else {
        return None;
    };
    path.iter().try_fold(&column.data_type, |parent, step| match (parent, step) {
        (DataType::LargeUtf8, _) => Some(parent),
        (DataType::Struct(fields), Step::Field(name)) => Some(fields.find(name)?.1.data_type()),
        (DataType::List(item), Step::Index(_)) => Some(item.data_type()),
        (DataType::Map(..), Step::MapKey(_)) => Some(map_types(parent)?.1),
        _ => None,
    })
}

fn is_widening(from: &DataType, to: &DataType) -> bool {
    let same_family = (from.is_signed_integer() && to.is_signed_integer())
        || (from.is_floating() && to.is_floating());
    same_family && from.primitive_width() <= to.primitive_width()
}

fn literal(expr: &Expr) -> Option<Literal> {
    use arrow::datatypes::TimeUnit::*;
    let Expr::Literal(value, _) = expr else {
        return None;
    };
    Some(match value {
        _ if value.is_null() => Literal::Null,
        ScalarValue::Boolean(Some(value)) => Literal::Boolean(*value),
        ScalarValue::Int8(Some(value)) => Literal::Integer((*value).into()),
        ScalarValue::Int16(Some(value)) => Literal::Integer((*value).into()),
        ScalarValue::Int32(Some(value)) => Literal::Integer((*value).into()),
        ScalarValue::Int64(Some(value)) => Literal::Integer(*value),
        ScalarValue::Float32(Some(value)) => Literal::Double((*value).into()),
        ScalarValue::Float64(Some(value)) => Literal::Double(*value),
        ScalarValue::Utf8(Some(value)) => Literal::String(value.clone()),
        ScalarValue::Binary(Some(value)) => Literal::Bytes(value.clone()),
        ScalarValue::Date32(Some(days)) => Literal::Date(*days),
        ScalarValue::TimestampSecond(Some(value), _) => Literal::Timestamp(*value, Second),
        ScalarValue::TimestampMillisecond(Some(value), _) => {
            Literal::Timestamp(*value, Millisecond)
        }
        ScalarValue::TimestampMicrosecond(Some(value), _) => {
            Literal::Timestamp(*value, Microsecond)
        }
        ScalarValue::TimestampNanosecond(Some(value), _) => Literal::Timestamp(*value, Nanosecond),
        _ => return None,
    })
}

fn string(expr: &Expr) -> Option<String> {
    match literal(expr)? {
        Literal::String(text) => Some(text),
        _ => None,
    }
}

/// The text before the final `%` of a pattern that has no other wildcard.
fn like_prefix(like: &Like) -> Option<String> {
    if like.case_insensitive || like.escape_char.is_some_and(|escape| escape != '\\') {
        return None;
    }
    let pattern = string(&like.pattern)?;
    let mut characters = pattern.chars();
    let mut prefix = String::new();
    loop {
        match characters.next()? {
            '\\' => prefix.push(characters.next()?),
            '%' => return characters.all(|rest| rest == '%').then_some(prefix),
            '_' => return None,
            plain => prefix.push(plain),
        }
    }
}
