//! EXPLAIN and EXPLAIN ANALYZE.

use std::fmt::Write;
use std::sync::Arc;

use arrow::array::{RecordBatch, StringArray};
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::display::DisplayableExecutionPlan;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::TryStreamExt;

use crate::error::{Result, bail};
use crate::query::Bound;
use crate::resolver::Reading;
use crate::run::Run;
use crate::statement::Statement;
use crate::table::source::SetSource;
use crate::wire;

const MAX_LINE_CHARACTERS: usize = 300;

pub(crate) fn schema() -> SchemaRef {
    wire::schema([("Query Plan", &DataType::Utf8)])
}

impl Run {
    /// The query that a statement is, or that finds the rows which it would write.
    pub(crate) async fn explained(&self, statement: &Statement, analyze: bool) -> Result<Bound> {
        let reading = Reading { is_current: true, ..Reading::default() };
        match (statement, statement.source_query()) {
            (Statement::Query(query), _) => self.bind(query, reading).await,
            _ if analyze => bail!(
                InvalidArgument,
                "EXPLAIN ANALYZE takes only queries, since it runs them; use EXPLAIN"
            ),
            (Statement::Change(change), _) => self.explained_change(change, reading).await,
            (_, Some(query)) => self.bind(query, reading).await,
            _ => bail!(
                InvalidArgument,
                "EXPLAIN takes a query, INSERT, UPDATE, DELETE, MERGE or CREATE TABLE AS"
            ),
        }
    }

    pub(crate) async fn explain(
        &self,
        statement: &Statement,
        analyze: bool,
    ) -> Result<RecordBatch> {
        let mut bound = self.explained(statement, analyze).await?;
        let plan = bound.physical().await?;
        let mut text = String::new();
        if analyze {
            let began = std::time::Instant::now();
            let batches = execute_stream(Arc::clone(&plan), bound.state.task_ctx())?;
            let rows = batches.try_fold(0, async |rows, batch| Ok(rows + batch.num_rows())).await?;
            text = format!("{rows} rows in {:.1?}\n", began.elapsed());
        } else if !matches!(statement, Statement::Query(_)) {
            text = "Writes the rows that this plan finds\n".to_owned();
        }
        render(&*plan, 0, analyze, &mut text);
        Ok(RecordBatch::try_new(
            schema(),
            vec![Arc::new(StringArray::from(vec![text.trim_end()]))],
        )?)
    }
}

#[recursive::recursive]
fn render(node: &dyn ExecutionPlan, depth: usize, has_run: bool, text: &mut String) {
    // It only lets other queries have a turn, which says nothing about this one.
    if let Some(wrapper) = node.downcast_ref::<CooperativeExec>() {
        return render(&**wrapper.input(), depth, has_run, text);
    }
    let set = node
        .downcast_ref::<DataSourceExec>()
        .and_then(|exec| exec.data_source().downcast_ref::<SetSource>());
    let line = DisplayableExecutionPlan::new(node).one_line().to_string();
    let mut line = line.trim_end().trim_start_matches("DataSourceExec: ").to_owned();
    if let Some((cut, _)) = line.char_indices().nth(MAX_LINE_CHARACTERS) {
        line.replace_range(cut.., " ...");
    }
    if let Some(rows) = node.metrics().and_then(|metrics| metrics.output_rows()).filter(|_| has_run)
    {
        line += &format!(" ({rows} rows)");
    }
    let indent = "  ".repeat(depth);
    let details = set.map(|set| set.details(has_run)).unwrap_or_default();
    for line in std::iter::once(line).chain(details.iter().map(|detail| format!("  - {detail}"))) {
        // Writing to a String cannot fail.
        let _ = writeln!(text, "{indent}{line}");
    }
    for child in node.children() {
        render(&**child, depth + 1, has_run, text);
    }
}
