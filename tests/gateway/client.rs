//! A Flight client that makes each call by hand, as drivers do.

use std::fmt::Debug;

use arrow::array::RecordBatch;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use arrow_flight::decode::FlightRecordBatchStream;
use arrow_flight::encode::FlightDataEncoderBuilder;
use arrow_flight::flight_service_client::FlightServiceClient;
use arrow_flight::sql::{
    ActionCreatePreparedStatementRequest, ActionCreatePreparedStatementResult, Any,
    CommandPreparedStatementQuery, CommandStatementQuery, CommandStatementUpdate,
    DoPutPreparedStatementResult, DoPutUpdateResult, ProstMessageExt,
};
use arrow_flight::{Action, FlightData, FlightDescriptor, FlightEndpoint, FlightInfo};
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use bytes::Bytes;
use futures::{Stream, TryStreamExt, stream};
use prost::Message;
use tonic::metadata::MetadataMap;
use tonic::transport::{Channel, ClientTlsConfig, Endpoint};
use tonic::{Code, Request, Status};

pub(crate) type Rows = Vec<Vec<String>>;
pub(crate) type Result<T> = std::result::Result<T, Status>;

#[derive(Clone)]
pub(crate) struct Client {
    pub(crate) channel: Channel,
    headers: MetadataMap,
}

pub(crate) fn command(message: &impl ProstMessageExt) -> FlightDescriptor {
    FlightDescriptor::new_cmd(message.as_any().encode_to_vec())
}

pub(crate) fn statement(sql: &str) -> FlightDescriptor {
    command(&CommandStatementQuery { query: sql.to_owned(), transaction_id: None })
}

pub(crate) fn prepared(prepared_statement_handle: Bytes) -> FlightDescriptor {
    command(&CommandPreparedStatementQuery { prepared_statement_handle })
}

/// Every value as text.
pub(crate) fn rows(batches: &[RecordBatch]) -> Rows {
    let options = FormatOptions::default().with_null("NULL");
    let mut rows = Vec::new();
    for batch in batches {
        let formatter = |column| ArrayFormatter::try_new(column, &options).unwrap();
        let columns: Vec<_> =
            batch.columns().iter().map(|column| formatter(column.as_ref())).collect();
        let row = |index| columns.iter().map(|column| column.value(index).to_string()).collect();
        rows.extend((0..batch.num_rows()).map(row));
    }
    rows
}

/// Asserts that a call failed with this code and a message that holds this text.
#[track_caller]
pub(crate) fn assert_refused<T: Debug>(outcome: Result<T>, code: Code, text: &str) {
    let status = outcome.expect_err(text);
    assert!(
        status.code() == code && status.message().contains(text),
        "expected {code:?} '{text}': {status:?}"
    );
}

/// The messages of an upload. Batches are not split.
pub(crate) async fn messages(
    descriptor: FlightDescriptor,
    batches: Vec<RecordBatch>,
) -> Vec<FlightData> {
    let Some(first) = batches.first() else {
        return vec![FlightData::new().with_descriptor(descriptor)];
    };
    let encoder = FlightDataEncoderBuilder::new()
        .with_schema(first.schema())
        .with_max_flight_data_size(usize::MAX);
    let encoder = encoder.with_flight_descriptor(Some(descriptor));
    encoder.build(stream::iter(batches.into_iter().map(Ok))).try_collect().await.unwrap()
}

impl Client {
    pub(crate) fn connect(url: &str, tls: Option<ClientTlsConfig>) -> Self {
        let address = url.split_once("://").unwrap().1;
        let endpoint = match tls {
            Some(tls) => Endpoint::from_shared(format!("https://{address}"))
                .unwrap()
                .tls_config(tls)
                .unwrap(),
            None => Endpoint::from_shared(format!("http://{address}")).unwrap(),
        };
        // Like gRPC's own clients, this one holds back each stream but never the whole connection.
        let endpoint =
            endpoint.initial_stream_window_size(65_535).initial_connection_window_size(1 << 30);
        Self { channel: endpoint.connect_lazy(), headers: MetadataMap::new() }
    }

    /// The same connection, with one more header on every call.
    pub(crate) fn with(&self, name: &'static str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.insert(name, value.parse().unwrap());
        client
    }

    pub(crate) fn with_password(&self, user: &str, password: &str) -> Self {
        self.with(
            "authorization",
            &format!("Basic {}", STANDARD_NO_PAD.encode(format!("{user}:{password}"))),
        )
    }

    pub(crate) fn rpc(&self) -> FlightServiceClient<Channel> {
        FlightServiceClient::new(self.channel.clone()).max_decoding_message_size(16 << 20)
    }

    pub(crate) fn request<T>(&self, message: T) -> Request<T> {
        Request::from_parts(self.headers.clone(), Default::default(), message)
    }

    /// The authorization header that a handshake answers with. No message is sent, nor any end.
    pub(crate) async fn handshake(&self) -> Result<String> {
        let response = self.rpc().handshake(self.request(stream::pending())).await?;
        Ok(response.metadata().get("authorization").unwrap().to_str().unwrap().to_owned())
    }

    pub(crate) async fn log_in(&self, user: &str, password: &str) -> Self {
        self.with("authorization", &self.with_password(user, password).handshake().await.unwrap())
    }

    pub(crate) async fn info(&self, descriptor: FlightDescriptor) -> Result<FlightInfo> {
        Ok(self.rpc().get_flight_info(self.request(descriptor)).await?.into_inner())
    }

    pub(crate) async fn open(&self, endpoint: &FlightEndpoint) -> Result<FlightRecordBatchStream> {
        let messages = self.rpc().do_get(self.request(endpoint.ticket.clone().unwrap())).await?;
        Ok(FlightRecordBatchStream::new_from_flight_data(messages.into_inner().err_into()))
    }

    /// Reads each endpoint in turn, and checks that it has the schema that was promised.
    pub(crate) async fn read(&self, info: &FlightInfo) -> Result<Vec<RecordBatch>> {
        let mut batches = Vec::new();
        assert!(!info.endpoint.is_empty());
        for endpoint in &info.endpoint {
            assert!(endpoint.location.is_empty());
            let mut stream = self.open(endpoint).await?;
            while let Some(batch) = stream.try_next().await? {
                batches.push(batch);
            }
            assert_eq!(**stream.schema().unwrap(), info.clone().try_decode_schema().unwrap());
        }
        Ok(batches)
    }

    pub(crate) async fn batches(&self, descriptor: FlightDescriptor) -> Result<Vec<RecordBatch>> {
        self.read(&self.info(descriptor).await?).await
    }

    pub(crate) async fn fetch(&self, descriptor: FlightDescriptor) -> Result<Rows> {
        Ok(rows(&self.batches(descriptor).await?))
    }

    pub(crate) async fn query(&self, sql: &str) -> Result<Rows> {
        self.fetch(statement(sql)).await
    }

    /// The one value of a query that must succeed.
    pub(crate) async fn value(&self, sql: &str) -> String {
        let values =
            self.query(sql).await.unwrap_or_else(|status| panic!("{sql}: {status}")).concat();
        let [value] = values.try_into().unwrap();
        value
    }

    /// The metadata of an upload's one result.
    pub(crate) async fn upload(
        &self,
        messages: impl Stream<Item = FlightData> + Send + 'static,
    ) -> Result<Bytes> {
        let results = self.rpc().do_put(self.request(messages)).await?.into_inner();
        let [result] = results.try_collect::<Vec<_>>().await?.try_into().unwrap();
        Ok(result.app_metadata)
    }

    /// The count that an update or an ingest answers with.
    pub(crate) async fn put(
        &self,
        descriptor: FlightDescriptor,
        batches: Vec<RecordBatch>,
    ) -> Result<i64> {
        let result = self.upload(stream::iter(messages(descriptor, batches).await)).await?;
        Ok(DoPutUpdateResult::decode(result).unwrap().record_count)
    }

    pub(crate) async fn update(&self, sql: &str) -> Result<i64> {
        self.put(
            command(&CommandStatementUpdate { query: sql.to_owned(), transaction_id: None }),
            Vec::new(),
        )
        .await
    }

    /// The body of an action's result, which is empty if it has none.
    pub(crate) async fn action(&self, name: &str, body: &impl Message) -> Result<Bytes> {
        let action = Action::new(name, body.encode_to_vec());
        let result =
            self.rpc().do_action(self.request(action)).await?.into_inner().message().await?;
        Ok(result.unwrap_or_default().body)
    }

    pub(crate) async fn prepare(&self, sql: &str) -> Result<ActionCreatePreparedStatementResult> {
        let request =
            ActionCreatePreparedStatementRequest { query: sql.to_owned(), transaction_id: None };
        let body = self.action("CreatePreparedStatement", &request.as_any()).await?;
        Ok(Any::decode(body).unwrap().unpack().unwrap().unwrap())
    }

    pub(crate) async fn bind(&self, handle: Bytes, parameters: RecordBatch) -> Result<Bytes> {
        let result =
            self.upload(stream::iter(messages(prepared(handle), vec![parameters]).await)).await?;
        Ok(DoPutPreparedStatementResult::decode(result).unwrap().prepared_statement_handle.unwrap())
    }
}
