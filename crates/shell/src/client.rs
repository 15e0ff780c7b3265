//! Flight SQL calls within one session, which a bearer token and cookies keep alive.

use std::collections::BTreeMap;
use std::error::Error as _;
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, anyhow};
use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use arrow_flight::decode::FlightRecordBatchStream;
use arrow_flight::encode::FlightDataEncoderBuilder;
use arrow_flight::error::FlightError;
use arrow_flight::flight_service_client::FlightServiceClient;
use arrow_flight::sql::{
    CommandStatementIngest, CommandStatementQuery, DoPutUpdateResult, ProstMessageExt,
};
use arrow_flight::{FlightDescriptor, HandshakeRequest, Ticket};
use futures::{FutureExt, Stream, StreamExt, TryStreamExt, future, stream};
use prost::Message;
use tokio::sync::mpsc;
use tonic::metadata::{AsciiMetadataValue, MetadataMap};
use tonic::transport::Channel;
use tonic::{Code, Request, Response, Status};

use crate::connect::{Address, ConnectArgs};

/// An idle shell outlasts any token, so a login older than this is renewed before a statement.
const LOGIN_REUSE: Duration = Duration::from_secs(60);
const LOGIN_TIMEOUT: Duration = Duration::from_secs(30);

/// An error that the gateway reported.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Refusal {
    pub(crate) code: Code,
    message: String,
}

pub(crate) struct Client {
    pub(crate) address: Address,
    flight: FlightServiceClient<Channel>,
    credentials: Option<AsciiMetadataValue>,
    bearer: Option<AsciiMetadataValue>,
    cookies: BTreeMap<String, String>,
    logged_in: Option<Instant>,
    session_statements: Vec<String>,
}

/// A statement's result, read one endpoint after another.
pub(crate) struct Rows {
    pub(crate) schema: SchemaRef,
    /// The rows that a statement changed, if it is not a query.
    pub(crate) count: Option<u64>,
    tickets: std::vec::IntoIter<Ticket>,
    current: Option<FlightRecordBatchStream>,
}

impl Client {
    pub(crate) async fn connect(arguments: &ConnectArgs) -> Result<Self> {
        let address = arguments.address()?;
        let session_statements = arguments.session_statements()?;
        let credentials = arguments.credentials(&address)?;
        let flight = FlightServiceClient::new(arguments.channel(&address).await?)
            .max_decoding_message_size(usize::MAX);
        let mut client = Client {
            address,
            flight,
            credentials,
            bearer: None,
            cookies: BTreeMap::new(),
            logged_in: None,
            session_statements,
        };
        client.prepare_session().await?;
        Ok(client)
    }

    async fn prepare_session(&mut self) -> Result<()> {
        if self.logged_in.is_some_and(|time| time.elapsed() < LOGIN_REUSE) {
            return Ok(());
        }
        self.bearer = None;
        let request = self.request(stream::iter([HandshakeRequest::default()]));
        let reply = tokio::time::timeout(LOGIN_TIMEOUT, self.flight.handshake(request)).await;
        let mut answer =
            self.accept(reply.map_err(|silence| self.address.unreachable(&silence))?)?;
        if let Err(status) = answer.message().await {
            return Err(self
                .explain(&status)
                .context(format!("{} does not answer as a Flight SQL gateway", self.address)));
        }
        // With a cookie the session carries on, and may have moved on from the options.
        if self.cookies.is_empty() {
            for statement in self.session_statements.clone() {
                self.submit(&statement).await?;
            }
        }
        self.logged_in = Some(Instant::now());
        Ok(())
    }

    pub(crate) async fn execute(&mut self, statement: &str) -> Result<Rows> {
        self.prepare_session().await?;
        self.submit(statement).await
    }

    async fn submit(&mut self, statement: &str) -> Result<Rows> {
        let reply = self.flight.get_flight_info(self.request(query(statement))).await;
        let info = self.accept(reply)?;
        let tickets: Vec<Ticket> = info
            .endpoint
            .iter()
            .map(|endpoint| endpoint.ticket.clone())
            .collect::<Option<_>>()
            .context("the gateway sent an endpoint with no ticket")?;
        let total = u64::try_from(info.total_records).ok();
        let schema = info.try_decode_schema()?;
        let is_count = matches!(&schema.fields()[..], [field] if field.name() == "rows");
        Ok(Rows {
            schema: schema.into(),
            count: total.filter(|_| is_count),
            tickets: tickets.into_iter(),
            current: None,
        })
    }

    /// The next batch that has rows, or `None` once every endpoint has been read to its end.
    pub(crate) async fn next_batch(&mut self, rows: &mut Rows) -> Result<Option<RecordBatch>> {
        loop {
            if let Some(batches) = &mut rows.current {
                match batches.try_next().await {
                    Ok(Some(batch)) if batch.num_rows() == 0 => continue,
                    Ok(Some(batch)) => return Ok(Some(batch)),
                    Ok(None) => rows.current = None,
                    Err(FlightError::Tonic(status)) => return Err(self.explain(&status)),
                    Err(other) => return Err(other.into()),
                }
            }
            let Some(ticket) = rows.tickets.next() else {
                return Ok(None);
            };
            let reply = self.flight.do_get(self.request(ticket)).await;
            rows.current = Some(FlightRecordBatchStream::new_from_flight_data(
                self.accept(reply)?.map_err(FlightError::from),
            ));
        }
    }

    /// The columns that a query would have.
    pub(crate) async fn describe(&mut self, statement: &str) -> Result<Schema> {
        self.prepare_session().await?;
        let reply = self.flight.get_schema(self.request(query(statement))).await;
        Ok(Schema::try_from(self.accept(reply)?)?)
    }

    /// Uploads batches, and returns how many rows the gateway wrote.
    pub(crate) async fn ingest(
        &mut self,
        command: CommandStatementIngest,
        schema: SchemaRef,
        batches: impl Stream<Item = Result<RecordBatch>> + Send + 'static,
    ) -> Result<i64> {
        self.prepare_session().await?;
        let encoder = FlightDataEncoderBuilder::new()
            .with_schema(schema)
            .with_flight_descriptor(Some(descriptor(&command)));
        let messages =
            encoder.build(batches.map_err(|error| FlightError::ExternalError(error.into())));
        // An upload that ends is committed, so after a failure this one hangs until it is reset.
        let (failures, mut failure) = mpsc::unbounded_channel();
        let messages = messages.then(move |message| match message {
            Ok(message) => future::ready(message).left_future(),
            Err(error) => {
                let _ = failures.send(error);
                future::pending().right_future()
            }
        });
        let call = async {
            let reply = self.flight.do_put(self.request(messages)).await;
            let result =
                self.accept(reply)?.message().await.map_err(|status| self.explain(&status))?;
            Ok(DoPutUpdateResult::decode(
                result.context("the gateway did not confirm the upload")?.app_metadata,
            )?
            .record_count)
        };
        tokio::select! {
            result = call => result,
            Some(error) = failure.recv() => Err(match error {
                FlightError::ExternalError(cause) => Error::from_boxed(cause),
                other => other.into(),
            }),
        }
    }

    fn request<T>(&self, message: T) -> Request<T> {
        let mut request = Request::new(message);
        if let Some(authorization) = self.bearer.as_ref().or(self.credentials.as_ref()) {
            request.metadata_mut().insert("authorization", authorization.clone());
        }
        let cookies: Vec<String> =
            self.cookies.iter().map(|(name, value)| format!("{name}={value}")).collect();
        if let Some(header) = cookies.join("; ").parse().ok().filter(|_| !cookies.is_empty()) {
            request.metadata_mut().insert("cookie", header);
        }
        request
    }

    fn accept<T>(&mut self, reply: Result<Response<T>, Status>) -> Result<T> {
        let response = reply.map_err(|status| self.explain(&status))?;
        self.remember(response.metadata());
        Ok(response.into_inner())
    }

    fn remember(&mut self, headers: &MetadataMap) {
        if let Some(bearer) = headers.get("authorization") {
            self.bearer = Some(bearer.clone());
        }
        let cookies = headers.get_all("set-cookie").into_iter();
        for (name, value) in
            cookies.filter_map(|cookie| cookie.to_str().ok()?.split(';').next()?.split_once('='))
        {
            match value {
                "" => self.cookies.remove(name),
                _ => self.cookies.insert(name.to_owned(), value.to_owned()),
            };
        }
    }

    fn explain(&mut self, status: &Status) -> Error {
        let cookies = self.cookies.len();
        self.remember(status.metadata());
        if status.code() == Code::Unauthenticated || self.cookies.len() < cookies {
            // The gateway has forgotten the token or the session, perhaps in a restart.
            self.logged_in = None;
        }
        match status.source() {
            Some(cause) => self.address.unreachable(cause),
            None if status.message().is_empty() => {
                anyhow!("{} is not a Flight SQL gateway: {}", self.address, status.code())
            }
            None => Refusal { code: status.code(), message: status.message().to_owned() }.into(),
        }
    }
}

fn descriptor(command: &impl ProstMessageExt) -> FlightDescriptor {
    FlightDescriptor::new_cmd(command.as_any().encode_to_vec())
}

fn query(statement: &str) -> FlightDescriptor {
    descriptor(&CommandStatementQuery { query: statement.to_owned(), transaction_id: None })
}
