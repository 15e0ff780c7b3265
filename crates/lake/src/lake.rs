//! The way in: every operation starts by checking its location against those allowed.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::execution::{SendableRecordBatchStream, SessionState};

use crate::error::{Result, error};
use crate::export::{self, Export};
use crate::layout::Layout;
use crate::listing::Listing;
use crate::location::Location;
use crate::store::{Disk, S3, S3Settings, Store};
use crate::table::Table;

/// The locations that SQL may reach.
#[derive(Clone)]
pub struct Lake {
    allowed: Arc<[Location]>,
    s3: Arc<S3>,
}

impl fmt::Debug for Lake {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_list().entries(self.allowed.iter().map(Location::as_str)).finish()
    }
}

impl Lake {
    /// Allows `locations` and all that lies within them. Makes no request.
    pub fn new(locations: &[String], s3: S3Settings) -> Result<Self> {
        let parse = |url: &String| {
            Location::parse(url).map_err(|error| error.within("--external-location"))
        };
        let allowed: Arc<[_]> = locations.iter().map(parse).collect::<Result<_>>()?;
        Ok(Self { s3: Arc::new(S3::new(&allowed, &s3)?), allowed })
    }

    /// Proposes columns from a sample of the files, with those of the partition folders last.
    pub async fn infer(&self, layout: &Layout) -> Result<SchemaRef> {
        crate::infer::schema(self.store(layout)?, layout).await
    }

    /// Checks that the location is allowed and can be reached, and that the columns suit the layout.
    pub async fn check(&self, layout: &Layout, schema: &Schema) -> Result<()> {
        let store = self.store(layout)?;
        layout.partition_columns(schema)?;
        Listing::top(&*store).await.map(drop)
    }

    /// The table, with exactly these columns. Each scan lists the files afresh.
    pub fn table(&self, layout: &Layout, schema: SchemaRef) -> Result<Arc<dyn TableProvider>> {
        Ok(Arc::new(Table::new(self.store(layout)?, layout.clone(), schema)?))
    }

    /// Writes the files of a new table, or of one that replaces `previous`. The caller stores the
    /// definition that the [`Export`] gives, and then commits it.
    ///
    /// An error of `rows` is returned as it is, and the lake's own as `External`.
    pub async fn create(
        &self,
        state: &SessionState,
        layout: &Layout,
        previous: Option<&Layout>,
        rows: SendableRecordBatchStream,
    ) -> datafusion::error::Result<Export> {
        export::create(self.store(layout)?, state.runtime_env(), layout, previous, rows).await
    }

    /// Adds rows, which have all of the table's columns in its order, and returns their number.
    pub async fn append(
        &self,
        state: &SessionState,
        layout: &Layout,
        rows: SendableRecordBatchStream,
    ) -> datafusion::error::Result<u64> {
        export::append(self.store(layout)?, state.runtime_env(), layout, rows).await
    }

    fn store(&self, layout: &Layout) -> Result<Arc<dyn Store>> {
        let location = &layout.location;
        // The innermost, since the operator may have allowed a link that lies within another location.
        let allowed = self
            .allowed
            .iter()
            .filter(|outer| location.below(outer).is_some())
            .max_by_key(|outer| outer.segments().len());
        let store = allowed.and_then(|allowed| match location.bucket() {
            Some(_) => self.s3.store(location),
            None => Some(Arc::new(Disk::new(location, allowed)) as _),
        });
        store.ok_or_else(|| {
            error!(
                PermissionDenied,
                "{location} is not within a location that the gateway's --external-location allows"
            )
        })
    }
}
