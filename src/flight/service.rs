//! The Flight RPCs, each handed to the module that does its work.

use std::sync::Arc;

use arrow_flight::flight_service_server::FlightService;
use arrow_flight::{
    Action, ActionType, Criteria, Empty, FlightData, FlightDescriptor, FlightInfo,
    HandshakeRequest, HandshakeResponse, PollInfo, PutResult, SchemaResult, Ticket,
};
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use tonic::{Request, Response, Status, Streaming};

use super::caller::Caller;
use super::error::{Error, Result};
use super::transport::FramedReply;
use super::{actions, download, statements, upload};

type Reply<T> = Result<Response<T>, Status>;
type Replies<T> = BoxStream<'static, Result<T, Status>>;

/// All of its state comes with the request, from the [transport](super::transport).
#[derive(Debug)]
pub(super) struct Service;

fn split<T>(request: Request<T>) -> (Arc<Caller>, T) {
    let (_, mut extensions, message) = request.into_parts();
    (extensions.remove().expect("the transport identifies every caller"), message)
}

fn reply_with<T: Send + 'static>(items: Vec<T>) -> Reply<Replies<T>> {
    Ok(Response::new(stream::iter(items).map(Ok).boxed()))
}

/// Runs work that may plan SQL, off the threads that serve the sockets.
async fn planning<T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
    caller: Arc<Caller>,
    work: impl FnOnce(Arc<Caller>) -> F,
) -> Result<T> {
    caller.gateway.lanes.quick.run(work(Arc::clone(&caller))).await
}

#[tonic::async_trait]
impl FlightService for Service {
    type HandshakeStream = Replies<HandshakeResponse>;
    type ListFlightsStream = Replies<FlightInfo>;
    type DoGetStream = Replies<FlightData>;
    type DoPutStream = Replies<PutResult>;
    type DoExchangeStream = Replies<FlightData>;
    type DoActionStream = Replies<arrow_flight::Result>;
    type ListActionsStream = Replies<ActionType>;

    /// Most drivers send no message, so none is awaited. ODBC needs a token even with no users.
    async fn handshake(
        &self,
        request: Request<Streaming<HandshakeRequest>>,
    ) -> Reply<Self::HandshakeStream> {
        let payload = split(request).0.grant_token().into();
        reply_with(vec![HandshakeResponse { protocol_version: 0, payload }])
    }

    async fn list_flights(&self, request: Request<Criteria>) -> Reply<Self::ListFlightsStream> {
        let (caller, Criteria { expression }) = split(request);
        let flights = planning(caller, |caller| async move {
            let pattern = str::from_utf8(&expression).map_err(|_| {
                Error::Invalid("the criteria must be a LIKE pattern in UTF-8".into())
            })?;
            statements::table_flights(&caller, Some(pattern).filter(|it| !it.is_empty())).await
        });
        reply_with(flights.await?)
    }

    async fn get_flight_info(&self, request: Request<FlightDescriptor>) -> Reply<FlightInfo> {
        let (caller, descriptor) = split(request);
        Ok(Response::new(statements::flight_info(caller, descriptor).await?))
    }

    /// A query runs as it is read, so the first answer is complete.
    async fn poll_flight_info(&self, request: Request<FlightDescriptor>) -> Reply<PollInfo> {
        let info = self.get_flight_info(request).await?;
        Ok(info.map(|info| PollInfo {
            info: Some(info),
            progress: Some(1.0),
            ..PollInfo::default()
        }))
    }

    async fn get_schema(&self, request: Request<FlightDescriptor>) -> Reply<SchemaResult> {
        let (caller, descriptor) = split(request);
        let schema = planning(caller, |caller| async move {
            statements::schema_bytes(&*statements::schema(&caller, &descriptor).await?)
        });
        Ok(Response::new(SchemaResult { schema: schema.await? }))
    }

    async fn do_get(&self, request: Request<Ticket>) -> Reply<Self::DoGetStream> {
        let (caller, Ticket { ticket }) = split(request);
        let download = download::start(caller, &ticket).await?;
        let mut response = reply_with(Vec::new())?;
        response.extensions_mut().insert(FramedReply::new(download));
        Ok(response)
    }

    async fn do_put(&self, request: Request<Streaming<FlightData>>) -> Reply<Self::DoPutStream> {
        let (caller, messages) = split(request);
        reply_with(vec![PutResult { app_metadata: upload::put(caller, messages).await?.into() }])
    }

    async fn do_exchange(
        &self,
        _: Request<Streaming<FlightData>>,
    ) -> Reply<Self::DoExchangeStream> {
        Err(Error::Unimplemented("DoExchange is not supported; use DoGet or DoPut".into()).into())
    }

    async fn do_action(&self, request: Request<Action>) -> Reply<Self::DoActionStream> {
        let (caller, action) = split(request);
        // Drivers send this after every query, and it is not worth a change of threads.
        if action.r#type == actions::CLOSE_PREPARED_STATEMENT {
            return reply_with(Vec::new());
        }
        let body =
            planning(caller, |caller| async move { actions::run(&caller, action).await }).await?;
        reply_with(vec![arrow_flight::Result::new(body)])
    }

    async fn list_actions(&self, _: Request<Empty>) -> Reply<Self::ListActionsStream> {
        reply_with(actions::list())
    }
}
