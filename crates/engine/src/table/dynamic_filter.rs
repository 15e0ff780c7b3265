//! Filters that joins, top-N sorts and min/max aggregates learn while the query runs.

use std::sync::Arc;

use datafusion::logical_expr::{Expr, binary_expr, cast, ident, lit};
use datafusion::physical_expr::expressions::{
    BinaryExpr, CastExpr, Column, DynamicFilterPhysicalExpr, InListExpr, IsNotNullExpr, IsNullExpr,
    Literal,
};
use datafusion::physical_expr::{PhysicalExpr, split_conjunction};

use super::SetTable;
use super::condition::Condition;
use super::output::Output;

/// A dynamic filter, with the outputs that its column positions refer to.
#[derive(Debug, Clone)]
pub(super) struct DynamicFilter {
    pub(super) expr: Arc<dyn PhysicalExpr>,
    outputs: Vec<Output>,
}

impl DynamicFilter {
    pub(super) fn new(expr: &Arc<dyn PhysicalExpr>, outputs: &[Output]) -> Option<Self> {
        let filter = Self { expr: Arc::clone(expr), outputs: outputs.to_vec() };
        filter.shared().is_some().then_some(filter)
    }

    fn shared(&self) -> Option<&DynamicFilterPhysicalExpr> {
        self.expr.downcast_ref()
    }

    /// Whether it can still become narrower. A top-N filter does so as the scan feeds it.
    pub(super) fn is_growing(&self) -> bool {
        self.shared().is_some_and(|shared| !shared.is_complete())
    }

    /// The conjuncts that it has now and that a read can use.
    pub(super) fn conditions(&self, scan: &SetTable) -> Vec<Condition> {
        let Some(current) = self.shared().and_then(|shared| shared.current().ok()) else {
            return Vec::new();
        };
        split_conjunction(&current)
            .into_iter()
            .filter_map(|conjunct| self.logical(&**conjunct, scan))
            .filter(|conjunct| *conjunct != lit(true))
            .filter_map(|conjunct| Condition::of(&conjunct, scan))
            .collect()
    }

    fn logical(&self, expr: &dyn PhysicalExpr, scan: &SetTable) -> Option<Expr> {
        let child = |child: &Arc<dyn PhysicalExpr>| self.logical(&**child, scan);
        Some(if let Some(column) = expr.downcast_ref::<Column>() {
            let output =
                self.outputs.get(column.index()).filter(|output| output.fields.is_empty())?;
            ident(&scan.columns[output.column].name)
        } else if let Some(literal) = expr.downcast_ref::<Literal>() {
            lit(literal.value().clone())
        } else if let Some(binary) = expr.downcast_ref::<BinaryExpr>() {
            binary_expr(child(binary.left())?, *binary.op(), child(binary.right())?)
        } else if let Some(list) = expr.downcast_ref::<InListExpr>() {
            child(list.expr())?
                .in_list(list.list().iter().map(child).collect::<Option<_>>()?, list.negated())
        } else if let Some(test) = expr.downcast_ref::<IsNullExpr>() {
            child(test.arg())?.is_null()
        } else if let Some(test) = expr.downcast_ref::<IsNotNullExpr>() {
            child(test.arg())?.is_not_null()
        } else {
            let conversion = expr.downcast_ref::<CastExpr>()?;
            cast(child(conversion.expr())?, conversion.cast_type().clone())
        })
    }
}
