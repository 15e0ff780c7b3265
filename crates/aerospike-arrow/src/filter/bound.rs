//! A test that keeps at least the records for which something holds.

use aerospike::expressions::{self as exp, Expression};

/// Bounds combine only by AND and OR, so a test that the server finds unknown counts as false.
#[derive(Debug, Clone)]
pub(super) struct Bound {
    test: Test,
    /// Whether it keeps no other records.
    pub(super) exact: bool,
    /// Every record that it keeps has one of these bins.
    pub(super) witnesses: Option<Vec<String>>,
}

#[derive(Debug, Clone)]
enum Test {
    Constant(bool),
    Expression(Expression),
}

impl Bound {
    pub(super) fn of(expression: Expression) -> Self {
        Self { test: Test::Expression(expression), exact: true, witnesses: None }
    }

    pub(super) fn constant(keep: bool) -> Self {
        Self { test: Test::Constant(keep), exact: true, witnesses: (!keep).then(Vec::new) }
    }

    /// For what the server cannot test.
    pub(super) fn everything() -> Self {
        Self::constant(true).exact_if(false)
    }

    pub(super) fn exact_if(mut self, exact: bool) -> Self {
        self.exact &= exact;
        self
    }

    /// Notes that the test is never true of a record without this bin.
    pub(super) fn needing(mut self, bin: Option<&str>) -> Self {
        if let (Some(bin), Test::Expression(_)) = (bin, &self.test) {
            self.witnesses = Some(vec![bin.to_owned()]);
        }
        self
    }

    pub(super) fn is_useless(&self) -> bool {
        matches!(self.test, Test::Constant(true)) && !self.exact
    }

    /// The opposite of an exact test that is never unknown.
    pub(super) fn negated(self) -> Self {
        match self.test {
            Test::Constant(keep) => Self::constant(!keep),
            Test::Expression(expression) => Self::of(exp::not(expression)),
        }
    }

    pub(super) fn all(bounds: impl IntoIterator<Item = Self>) -> Self {
        let bounds: Vec<_> = bounds.into_iter().collect();
        let witnesses = bounds.iter().filter_map(|bound| bound.witnesses.as_ref());
        let witnesses = witnesses.min_by_key(|bins| bins.len()).cloned();
        Self::combine(bounds, false, exp::and, witnesses)
    }

    pub(super) fn any(bounds: impl IntoIterator<Item = Self>) -> Self {
        let bounds: Vec<_> = bounds.into_iter().collect();
        let witnesses: Option<Vec<_>> =
            bounds.iter().map(|bound| bound.witnesses.clone()).collect();
        let witnesses = witnesses.map(|bins| {
            let mut bins = bins.concat();
            bins.sort_unstable();
            bins.dedup();
            bins
        });
        Self::combine(bounds, true, exp::or, witnesses)
    }

    /// `decisive` is the constant that settles the operator whatever else it is given.
    fn combine(
        bounds: Vec<Self>,
        decisive: bool,
        operator: fn(Vec<Expression>) -> Expression,
        witnesses: Option<Vec<String>>,
    ) -> Self {
        let exact = bounds.iter().all(|bound| bound.exact);
        let mut terms = Vec::new();
        for bound in bounds {
            match bound.test {
                Test::Constant(value) if value == decisive => return bound,
                Test::Constant(_) => {}
                Test::Expression(term) => terms.push(term),
            }
        }
        let test = match terms.len() {
            0 => Test::Constant(!decisive),
            1 => Test::Expression(terms.remove(0)),
            _ => Test::Expression(operator(terms)),
        };
        Self { test, exact, witnesses }
    }

    pub(super) fn into_expression(self) -> Expression {
        match self.test {
            Test::Constant(keep) => exp::bool_val(keep),
            Test::Expression(expression) => expression,
        }
    }
}
