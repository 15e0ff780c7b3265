//! Makes equality on `__key` mean equality of digests, since records often do not store their key.

use std::collections::HashMap;
use std::sync::Arc;

use aerospike_arrow::digest;
use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, Result, ScalarValue, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::expr::{Case, InList};
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{
    BinaryExpr, Expr, ExprSchemable, JoinType, LogicalPlan, LogicalPlanBuilder, Operator,
    Projection, TableScan, binary_expr, lit, out_ref_col, try_cast, when,
};
use itertools::Itertools;

use super::key_digest::{AsKey, for_each_key, key_digest, key_type_for};
use super::{Followed, Follower, Lineage, Scope, Start};
use crate::names::{FullName, same_ignoring_case};
use crate::table::SetTable;

type KeyColumn = Followed<Arc<SetTable>>;

/// The type of the values that each table's key was compared with; json if they differ.
pub(crate) type ComparedTypes = HashMap<FullName, DataType>;

/// Rewrites an unanalysed plan. `key_names` are the names that key columns have in its tables.
pub(crate) fn rewrite(
    plan: LogicalPlan,
    state: &SessionState,
    key_names: &[&str],
) -> Result<(LogicalPlan, ComparedTypes)> {
    let follower = KeyEquality { state, compared: HashMap::new(), to_show: Vec::new() };
    let mut lineage = Lineage::new(follower);
    let followed = lineage.follow(join_key_subqueries(plan.clone(), key_names)?, &[])?;
    if lineage.follower.compared.is_empty() {
        return Ok((plan, HashMap::new()));
    }
    Ok((lineage.part(followed)?.plan, lineage.follower.compared))
}

/// Turns `WHERE __key IN (SELECT ...)` into a join, whose rows have the value to show as the key.
fn join_key_subqueries(plan: LogicalPlan, key_names: &[&str]) -> Result<LogicalPlan> {
    let is_key = |name: &str| key_names.iter().any(|key| same_ignoring_case(key, name));
    let is_joinable = |conjunct: &Expr| match conjunct {
        Expr::InSubquery(test) if !test.negated && test.subquery.outer_ref_columns.is_empty() => {
            matches!(&*test.expr, Expr::Column(column) if is_key(&column.name))
                && matches!(&test.subquery.subquery.schema().fields()[..], [member] if !is_key(member.name()))
        }
        _ => false,
    };
    let mut joins = 0;
    plan.transform_up(|node| {
        let filter = match node {
            LogicalPlan::Filter(filter)
                if datafusion::logical_expr::utils::split_conjunction(&filter.predicate)
                    .into_iter()
                    .any(is_joinable) =>
            {
                filter
            }
            other => return Ok(Transformed::no(other)),
        };
        let columns = filter.input.schema().columns();
        let (joinable, others): (Vec<_>, Vec<_>) =
            split_conjunction_owned(filter.predicate).into_iter().partition(is_joinable);
        let mut joined = LogicalPlanBuilder::from(filter.input);
        for conjunct in joinable {
            let Expr::InSubquery(test) = conjunct else {
                continue;
            };
            joins += 1;
            let members = LogicalPlanBuilder::from(test.subquery.subquery)
                .distinct()?
                .alias(format!("keys#{joins}"))?
                .build()?;
            let member = Expr::Column(members.schema().columns().swap_remove(0));
            joined = joined.join_on(members, JoinType::Inner, [(*test.expr).eq(member)])?;
        }
        if let Some(rest) = conjunction(others) {
            joined = joined.filter(rest)?;
        }
        Ok(Transformed::yes(joined.project(columns.into_iter().map(Expr::Column))?.build()?))
    })
    .data()
}

struct KeyEquality<'a> {
    state: &'a SessionState,
    compared: ComparedTypes,
    /// The keys that the current node compares with a value from the row, and those values.
    to_show: Vec<(KeyColumn, Expr)>,
}

impl KeyEquality<'_> {
    /// The two sides of an equality, as digests if either is a key.
    fn sides(
        &mut self,
        left: Expr,
        left_scope: &Scope<Arc<SetTable>>,
        right: Expr,
        right_scope: &Scope<Arc<SetTable>>,
    ) -> Result<(Expr, Expr)> {
        let (left_keys, right_keys) = (left_scope.find(&left), right_scope.find(&right));
        // The side that is taken by value must be the one more likely to have its keys.
        let rank = |keys: &[&KeyColumn]| {
            keys.first().map(|key| {
                (
                    key.companion.is_some(),
                    !has_stored_keys(&key.origin),
                    key.origin.table.name.to_string(),
                )
            })
        };
        if rank(&left_keys).is_none() && rank(&right_keys).is_none() {
            Ok((left, right))
        } else if rank(&left_keys) >= rank(&right_keys) {
            let value = self.value_digest(&left_keys, right, right_scope)?;
            Ok((own_digest(&left_keys, &left, is_constant(&value)), value))
        } else {
            let value = self.value_digest(&right_keys, left, left_scope)?;
            Ok((value.clone(), own_digest(&right_keys, &right, is_constant(&value))))
        }
    }

    /// The digest that `value` would have as the key in `keys`.
    fn value_digest(
        &mut self,
        keys: &[&KeyColumn],
        value: Expr,
        scope: &Scope<Arc<SetTable>>,
    ) -> Result<Expr> {
        let value_type = key_type_for(&value.get_type(scope.schema)?)?;
        for key in keys {
            self.note_comparison(key, &value_type)?;
        }
        let Some(&key) = keys.first() else {
            return Ok(value);
        };
        let set = key.origin.table.digest_set();
        if let Some(constant) = self.evaluate(&value)? {
            return constant_digest(keys, &constant);
        }
        let arguments = match scope.find(&value).first() {
            None => vec![value.clone()],
            Some(other) => match companion(other, &value) {
                Some(digest)
                    if key.companion.is_some() && other.origin.table.digest_set() == set =>
                {
                    return Ok(digest);
                }
                record => vec![value.clone(), record.unwrap_or(lit(true))],
            },
        };
        self.to_show.push((key.clone(), value));
        Ok(key_digest(set, arguments))
    }

    fn note_comparison(&mut self, key: &KeyColumn, value_type: &DataType) -> Result<()> {
        let table = &key.origin.table;
        let key_type = key_type_for(&key.origin.columns()[table.key].data_type)?;
        let is_open = |each: &DataType| matches!(each, DataType::Null | DataType::LargeUtf8);
        if key_type != *value_type && !is_open(&key_type) && !is_open(value_type) {
            let name = aeroflight_sql::types::name;
            return plan_err!(
                "the keys of {} are {}, and cannot be compared with {}; cast the value",
                table.name,
                name(&key_type),
                name(value_type)
            );
        }
        let compared = self.compared.entry(table.name.clone()).or_insert(DataType::Null);
        if *compared == DataType::Null {
            *compared = value_type.clone();
        } else if compared != value_type && *value_type != DataType::Null {
            *compared = DataType::LargeUtf8;
        }
        Ok(())
    }

    fn evaluate(&self, expr: &Expr) -> Result<Option<ScalarValue>> {
        if let Expr::Literal(value, _) = expr {
            return Ok(Some(value.clone()));
        }
        if !is_constant(expr) {
            return Ok(None);
        }
        crate::constant::evaluate(self.state, expr.clone()).map(Some)
    }

    fn rewrite_test(
        &mut self,
        expr: Expr,
        scope: &Scope<Arc<SetTable>>,
    ) -> Result<Transformed<Expr>> {
        use Operator::{Eq, IsDistinctFrom, IsNotDistinctFrom, NotEq};
        let is_key = |expr: &Expr| !scope.find(expr).is_empty();
        let expr = match expr {
            // Floats are compared by a function, which treats NaN as Trino does.
            Expr::ScalarFunction(call) if call.name() == "$equal" => {
                let operands =
                    call.args.iter().map(|operand| without_widening(operand.clone(), scope).data);
                match operands.collect_tuple() {
                    Some((left, right)) if is_key(&left) || is_key(&right) => Expr::eq(left, right),
                    _ => Expr::ScalarFunction(call),
                }
            }
            Expr::BinaryExpr(BinaryExpr {
                op: Eq | NotEq | IsDistinctFrom | IsNotDistinctFrom,
                ..
            })
            | Expr::InList(_) => {
                expr.map_children(|operand| Ok(without_widening(operand, scope)))?.data
            }
            other => other,
        };
        Ok(Transformed::yes(match expr {
            Expr::BinaryExpr(BinaryExpr {
                left,
                op: op @ (Eq | NotEq | IsDistinctFrom | IsNotDistinctFrom),
                right,
            }) if (is_key(&left) || is_key(&right)) && !is_null(&left) && !is_null(&right) => {
                let (left, right) = self.sides(*left, scope, *right, scope)?;
                binary_expr(left, op, right)
            }
            Expr::InList(InList { expr: key, list, negated }) if is_key(&key) => {
                let keys = scope.find(&key);
                let digests: Vec<_> = list
                    .into_iter()
                    .map(|member| self.value_digest(&keys, member, scope))
                    .try_collect()?;
                own_digest(&keys, &key, digests.iter().all(is_constant)).in_list(digests, negated)
            }
            Expr::InList(InList { expr: value, list, negated }) if list.iter().any(is_key) => {
                let tests = list
                    .into_iter()
                    .map(|member| self.rewrite_test(Expr::clone(&value).eq(member), scope).data());
                let any = tests
                    .process_results(|tests| tests.tree_reduce(Expr::or))?
                    .unwrap_or(lit(false));
                if negated { !any } else { any }
            }
            Expr::Case(Case { expr: Some(key), when_then_expr, else_expr }) if is_key(&key) => {
                let branches = when_then_expr.into_iter().map(|(value, then)| -> Result<_> {
                    Ok((
                        Box::new(self.rewrite_test(Expr::clone(&key).eq(*value), scope)?.data),
                        then,
                    ))
                });
                Expr::Case(Case::new(None, branches.try_collect()?, else_expr))
            }
            other => return Ok(Transformed::no(other)),
        }))
    }
}

impl Follower for KeyEquality<'_> {
    type Origin = Arc<SetTable>;

    fn start(&mut self, scan: &mut TableScan) -> Result<Vec<Start<Self::Origin>>> {
        let start = |origin: Arc<SetTable>| Start {
            column: origin.table.key,
            companion: origin.table.digest,
            origin,
        };
        Ok(SetTable::of(scan).map(start).into_iter().collect())
    }

    fn rewrite(&mut self, expr: Expr, scope: &Scope<Self::Origin>) -> Result<Transformed<Expr>> {
        expr.transform_up(|expr| self.rewrite_test(expr, scope))
    }

    fn membership(
        &mut self,
        value: Expr,
        outer: &Scope<Self::Origin>,
        member: Expr,
        inner: &Scope<Self::Origin>,
    ) -> Result<(Expr, Expr)> {
        let shown = self.to_show.len();
        let sides = self.sides(without_widening(value, outer).data, outer, member, inner);
        self.to_show.truncate(shown);
        sides
    }

    /// Above a filter or a join, a key that is not stored shows the value that it was matched with.
    fn finish(&mut self, node: LogicalPlan) -> Result<LogicalPlan> {
        let schema = Arc::clone(node.schema());
        let mut exprs = schema.columns().into_iter().map(Expr::Column).collect_vec();
        let mut is_changed = false;
        for (key, value) in std::mem::take(&mut self.to_show) {
            if let Some(digest) = key
                .companion
                .filter(|digest| schema.has_column(digest) && is_of_row(&value, &schema))
                && let Some(position) = schema.maybe_index_of_column(&key.column)
            {
                let (key_type, value_type) =
                    (schema.field(position).data_type(), value.get_type(&schema)?);
                let is_match = Expr::Column(digest)
                    .eq(key_digest(key.origin.table.digest_set(), vec![value.clone()]));
                let shown = match (key_type, &value_type) {
                    (DataType::Null, _) | (DataType::LargeUtf8, DataType::Binary) => continue,
                    (DataType::LargeUtf8, _) | (_, DataType::LargeUtf8) => {
                        aeroflight_sql::cast(value, &value_type, key_type)?
                    }
                    _ => try_cast(value, key_type.clone()),
                };
                let stored = exprs[position].clone().unalias();
                let Column { relation, name, .. } = key.column;
                exprs[position] = when(stored.clone().is_null().and(is_match), shown)
                    .otherwise(stored)?
                    .alias_qualified(relation, name);
                is_changed = true;
            }
        }
        Ok(if is_changed {
            LogicalPlan::Projection(Projection::try_new(exprs, Arc::new(node))?)
        } else {
            node
        })
    }
}

/// An integer key without the cast that a comparison with a wider number put around it.
fn without_widening(expr: Expr, scope: &Scope<Arc<SetTable>>) -> Transformed<Expr> {
    let is_integer_key =
        |key: &&KeyColumn| key.origin.columns()[key.origin.table.key].data_type.is_integer();
    let operand = match &expr {
        Expr::Cast(cast) => Some(&*cast.expr),
        Expr::ScalarFunction(call) if call.name() == "cast" => call.args.first(),
        _ => None,
    };
    let is_number = || expr.get_type(scope.schema).is_ok_and(|widened| widened.is_numeric());
    match operand.filter(|operand| scope.find(operand).iter().any(is_integer_key) && is_number()) {
        Some(key) => Transformed::yes(key.clone()),
        None => Transformed::no(expr),
    }
}

fn has_stored_keys(scan: &SetTable) -> bool {
    let sample = scan.catalog.connection.cached_sample(&scan.table.set);
    scan.table.lease().is_some()
        || sample.map_or(scan.table.key_type_known, |sample| sample.key.present > 0)
}

/// The digest of the record that `column` is the key of.
fn companion(key: &KeyColumn, column: &Expr) -> Option<Expr> {
    let digest = key.companion.clone()?;
    Some(if column.contains_outer() {
        out_ref_col(DataType::Binary, digest)
    } else {
        Expr::Column(digest)
    })
}

/// The digest of a key column. Without its companion it comes from the key, which is shown
/// wherever it equals one of the statement's constants, and must otherwise be stored.
fn own_digest(keys: &[&KeyColumn], column: &Expr, is_against_constants: bool) -> Expr {
    let Some(key) = keys.first() else {
        return column.clone();
    };
    let must_be_stored = (!is_against_constants).then(|| lit(true));
    let from_key = || {
        key_digest(
            key.origin.table.digest_set(),
            std::iter::once(column.clone()).chain(must_be_stored).collect(),
        )
    };
    companion(key, column).unwrap_or_else(from_key)
}

/// The digest of a constant in the first of `keys`. All their scans learn to show it.
fn constant_digest(keys: &[&KeyColumn], constant: &ScalarValue) -> Result<Expr> {
    let mut first = None;
    for_each_key(&constant.to_array()?, |value| match value {
        AsKey::Null => {}
        AsKey::NotAKey => first = Some(Vec::new()),
        AsKey::Key(value) => {
            for key in keys {
                let digest = digest(key.origin.table.digest_set(), value);
                key.origin.known_keys.insert(digest, value);
                first.get_or_insert_with(|| digest.to_vec());
            }
        }
    })?;
    Ok(lit(ScalarValue::Binary(first)))
}

fn is_null(expr: &Expr) -> bool {
    matches!(expr, Expr::Literal(value, _) if value.is_null())
}

fn is_constant(expr: &Expr) -> bool {
    is_of_row(expr, &DFSchema::empty())
}

/// Whether an expression depends on nothing but columns of `schema`.
fn is_of_row(expr: &Expr, schema: &DFSchema) -> bool {
    let mut is_of_row = true;
    let visited = expr.apply(|part| {
        is_of_row &= match part {
            Expr::Column(column) => schema.has_column(column),
            Expr::OuterReferenceColumn(..)
            | Expr::Placeholder(_)
            | Expr::AggregateFunction(_)
            | Expr::WindowFunction(_) => false,
            Expr::ScalarSubquery(_)
            | Expr::InSubquery(_)
            | Expr::Exists(_)
            | Expr::SetComparison(_)
            | Expr::LambdaVariable(_) => false,
            other => !other.is_volatile_node(),
        };
        Ok(TreeNodeRecursion::Continue)
    });
    is_of_row && visited.is_ok()
}
