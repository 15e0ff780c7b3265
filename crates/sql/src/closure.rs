//! Expressions that a function evaluates itself: lambdas, and what TRY guards.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, new_empty_array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};
use indexmap::IndexSet;

use crate::Result;
use crate::kernel::{Batch, Kernel};
use crate::rules::{check_json_comparisons, short_circuit};
use crate::typed::Typed;
use crate::types::Type;

/// A lambda as written: its body refers to its parameters, and perhaps to columns around it.
#[derive(Clone, Debug)]
pub(crate) struct Lambda {
    pub parameters: Vec<Typed>,
    pub body: Typed,
}

impl Lambda {
    /// New parameters, distinct from those of every other lambda. Their names vanish on compiling.
    pub(crate) fn parameters(types: impl IntoIterator<Item = Type>) -> Vec<Typed> {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        let name = || format!("$parameter{}", NEXT.fetch_add(1, Ordering::Relaxed));
        types
            .into_iter()
            .map(|ty| Typed::new(Expr::Column(Column::from_name(name())), ty))
            .collect()
    }

    /// A lambda that the planner writes.
    pub(crate) fn build(
        types: impl IntoIterator<Item = Type>,
        body: impl FnOnce(Vec<Typed>) -> Result<Typed>,
    ) -> Result<Self> {
        let parameters = Self::parameters(types);
        Ok(Self { body: body(parameters.clone())?, parameters })
    }

    /// Compiles the body. What it takes from around it is returned too, to be passed as arguments.
    pub(crate) fn compile(self) -> Result<(Closure, Vec<Typed>)> {
        let mut inputs: IndexSet<Expr> =
            self.parameters.iter().map(|parameter| parameter.expr.clone()).collect();
        let body = self.body.expr.transform_down(|expr| {
            Ok(match expr {
                Expr::Column(_)
                | Expr::OuterReferenceColumn(..)
                | Expr::Placeholder(_)
                | Expr::ScalarSubquery(_)
                | Expr::InSubquery(_)
                | Expr::Exists(_) => {
                    let input =
                        Expr::Column(Column::from_name(input_name(inputs.insert_full(expr).0)));
                    Transformed::new(input, true, TreeNodeRecursion::Jump)
                }
                other => Transformed::no(other),
            })
        })?;
        // A capture's type is learnt from its values, so nothing needs the type that is given here.
        let captures = inputs.into_iter().skip(self.parameters.len());
        let closure =
            Closure { body: body.data, returns: self.body.ty.to_arrow(), physical: Arc::default() };
        Ok((closure, captures.map(|expr| Typed::new(expr, Type::Unknown)).collect()))
    }
}

/// The column that stands for a closure's parameter, or after those, for a capture.
fn input_name(index: usize) -> String {
    format!("${index}")
}

/// A compiled lambda.
#[derive(Clone)]
pub(crate) struct Closure {
    pub body: Expr,
    returns: DataType,
    physical: Arc<OnceLock<(SchemaRef, Arc<dyn PhysicalExpr>)>>,
}

impl Closure {
    /// Evaluates the body over `inputs`: the parameters, then the captures.
    pub(crate) fn evaluate(&self, inputs: Vec<ArrayRef>, rows: usize) -> Result<ArrayRef> {
        if rows == 0 {
            return Ok(new_empty_array(&self.returns));
        }
        let (schema, physical) = match self.physical.get() {
            Some(planned) => planned,
            None => {
                let planned = self.plan(&inputs)?;
                self.physical.get_or_init(|| planned)
            }
        };
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let batch = RecordBatch::try_new_with_options(Arc::clone(schema), inputs, &options)?;
        Ok(physical.evaluate(&batch)?.into_array(rows)?)
    }

    fn plan(&self, inputs: &[ArrayRef]) -> Result<(SchemaRef, Arc<dyn PhysicalExpr>)> {
        let field = |(index, input): (usize, &ArrayRef)| {
            Field::new(input_name(index), input.data_type().clone(), true)
        };
        let schema =
            Arc::new(Schema::new(inputs.iter().enumerate().map(field).collect::<Vec<_>>()));
        let logical = DFSchema::try_from(Arc::clone(&schema))?;
        check_json_comparisons(&self.body, &logical)?;
        let context = PhysicalPlanningContext::default();
        let physical =
            create_physical_expr(&self.body, &logical, &ExecutionProps::new(), &context)?;
        Ok((schema, short_circuit(physical)?))
    }
}

impl Batch<'_> {
    /// The arguments from `first` on, each as a whole column.
    pub(crate) fn arrays_from(&self, first: usize) -> Result<Vec<ArrayRef>> {
        (first..self.values.len()).map(|index| self.array(index)).collect()
    }
}

/// Builds an expression that uses `values` more than once, yet computes each once if it is large or
/// volatile. Copying would let nested uses grow exponentially.
pub(crate) fn share(
    values: Vec<Typed>,
    build: impl FnOnce(Vec<Typed>) -> Result<Typed>,
) -> Result<Typed> {
    if values.iter().all(|value| is_cheap_to_copy(&value.expr)) {
        return build(values);
    }
    let lambda = Lambda::build(values.iter().map(|value| value.ty.clone()), build)?;
    let returns = lambda.body.ty.clone();
    let (closure, captures) = lambda.compile()?;
    let bodies = vec![closure.body.clone()];
    Kernel::batch("$let", returns, move |batch| closure.evaluate(batch.arrays_from(0)?, batch.rows))
        .with_bodies(bodies)
        .call(values.into_iter().chain(captures).collect())
}

pub(crate) fn is_cheap_to_copy(expr: &Expr) -> bool {
    const MOST_NODES: usize = 24;
    let mut nodes = 0;
    let is_costly = expr.exists(|node| {
        nodes += 1;
        let is_subquery =
            matches!(node, Expr::ScalarSubquery(_) | Expr::InSubquery(_) | Expr::Exists(_));
        Ok(nodes > MOST_NODES || is_subquery || node.is_volatile_node())
    });
    matches!(is_costly, Ok(false))
}
