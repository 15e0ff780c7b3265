//! The HTTP layer around the RPCs. It identifies the caller before any message is read, adds the
//! headers that carry tokens and cookies, and sends the replies that we frame ourselves.

use std::convert::Infallible;
use std::net::IpAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use arrow_flight::flight_service_server::FlightServiceServer;
use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use http::header::AUTHORIZATION;
use http::{HeaderMap, Request, Response};
use http_body::Frame;
use parking_lot::Mutex;
use tonic::body::Body;
use tonic::server::NamedService;
use tonic::transport::server::TlsConnectInfo;
use tonic::{Code, Status};

use super::budget::{MessageLengths, Share};
use super::caller::Caller;
use super::download::Download;
use super::error::{Error, Result};
use super::service::Service;
use super::{Gateway, MAX_MESSAGE_BYTES};
use crate::auth::Credentials;

/// A batch of the full size still has its header to carry.
const MAX_WIRE_BYTES: usize = MAX_MESSAGE_BYTES + (1 << 20);

/// A client's connection. A port alone would not do, since a later client can be given the same.
#[derive(Debug, Clone)]
pub(crate) struct Peer {
    id: Bytes,
    address: IpAddr,
}

impl Peer {
    pub(crate) fn new(address: IpAddr) -> Self {
        Self { id: super::random_id(), address }
    }
}

#[derive(Clone)]
pub(crate) struct Transport {
    gateway: Arc<Gateway>,
    rpcs: FlightServiceServer<Service>,
}

impl Transport {
    pub(crate) fn new(gateway: Arc<Gateway>) -> Self {
        Self {
            gateway,
            rpcs: FlightServiceServer::new(Service).max_decoding_message_size(MAX_WIRE_BYTES),
        }
    }

    async fn identify(&self, request: &http::request::Parts) -> Result<Caller> {
        let tls = request.extensions.get::<TlsConnectInfo<Peer>>();
        let peer = tls.map(TlsConnectInfo::get_ref).or_else(|| request.extensions.get());
        let peer = peer.expect("the listener names every connection");
        let certificates = tls.and_then(TlsConnectInfo::peer_certs);
        let credentials = Credentials {
            authorization: request.headers.get(AUTHORIZATION).map(|value| value.as_bytes()),
            certificate: certificates.as_ref().and_then(|chain| chain.first()),
            address: peer.address,
        };
        let identity = self.gateway.auth.identify(credentials).await?;
        Ok(Caller::new(
            Arc::clone(&self.gateway),
            identity,
            peer.id.clone(),
            request.headers.clone(),
        ))
    }

    async fn serve(&mut self, request: Request<Body>) -> Result<Response<Body>> {
        let (mut parts, body) = request.into_parts();
        let caller = Arc::new(self.identify(&parts).await?);
        parts.extensions.insert(Arc::clone(&caller));
        let (lengths, share) = (MessageLengths::default(), self.gateway.uploads.share());
        let request = Request::from_parts(parts, RequestBody { body, lengths, share });
        let Ok(mut response) = tower::Service::call(&mut self.rpcs, request).await;
        response.headers_mut().extend(caller.take_reply_headers());
        if let Some(FramedReply(download)) = response.extensions_mut().remove() {
            *response.body_mut() = Body::new(FramedBody(download.lock().take()));
        }
        Ok(response)
    }
}

impl NamedService for Transport {
    const NAME: &str = FlightServiceServer::<Service>::NAME;
}

impl tower::Service<Request<Body>> for Transport {
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response<Body>, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let mut transport = self.clone();
        async move {
            let uri = request.uri().clone();
            let refuse = |error: Error| Status::from(error).into_http();
            let response = transport.serve(request).await.unwrap_or_else(refuse);
            let status = response.headers().get(Status::GRPC_STATUS);
            let code = status.map_or(Code::Ok, |code| Code::from_bytes(code.as_bytes()));
            transport.gateway.metrics.count_call(uri.path(), code);
            Ok(response)
        }
        .boxed()
    }
}

/// Charges the message that is arriving to the budget, and reports a call that breaks off.
struct RequestBody {
    body: Body,
    lengths: MessageLengths,
    share: Share,
}

impl http_body::Body for RequestBody {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(context));
        if let Some(Ok(frame)) = &frame
            && let Some(length) = frame.data_ref().and_then(|piece| self.lengths.scan(piece))
        {
            self.share
                .resize(length.min(MAX_WIRE_BYTES))
                .map_err(|error| Status::from(Error::from(error)))?;
        }
        // Tonic takes a cancelled upload for a finished one, which would commit half of an ingest.
        // Under any other code it passes the failure on.
        Poll::Ready(frame).map_err(|status| Status::aborted(status.message()))
    }
}

/// In a response's extensions, a body to send in place of the one that tonic encodes.
#[derive(Clone)]
pub(super) struct FramedReply(Arc<Mutex<Option<Download>>>);

impl FramedReply {
    pub(super) fn new(download: Download) -> Self {
        Self(Arc::new(Mutex::new(Some(download))))
    }
}

/// A download's chunks, and then the trailers that say how it ended.
struct FramedBody(Option<Download>);

impl http_body::Body for FramedBody {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        let Some(download) = &mut self.0 else {
            return Poll::Ready(None);
        };
        let status = match ready!(download.poll_next_unpin(context)) {
            Some(Ok(chunk)) => return Poll::Ready(Some(Ok(Frame::data(chunk)))),
            Some(Err(error)) => error.into(),
            None => Status::ok(""),
        };
        self.0 = None;
        let mut trailers = HeaderMap::new();
        Poll::Ready(Some(status.add_header(&mut trailers).map(|()| Frame::trailers(trailers))))
    }
}
