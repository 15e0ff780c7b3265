//! DoAction: prepared statements, cancellation and session options.

use std::collections::BTreeMap;

use aeroflight_engine::{ErrorKind, Session};
use arrow_flight::sql::{
    ActionCancelQueryRequest, ActionCancelQueryResult, ActionCreatePreparedStatementRequest,
    ActionCreatePreparedStatementResult, Any, ProstMessageExt,
};
use arrow_flight::{
    Action, ActionType, CancelFlightInfoRequest, CancelFlightInfoResult, CancelStatus, FlightInfo,
};
use bytes::Bytes;
use prost::Message;

use super::caller::Caller;
use super::command::{NO_SUBSTRAIT, NO_TRANSACTIONS, refuse_transaction};
use super::error::{Error, Result};
use super::{download, statements};
use crate::proto::actions::session_option_value::Value;
use crate::proto::actions::set_session_options_result::{Reason, Refusal};
use crate::proto::actions::{
    CloseSessionResult, GetSessionOptionsResult, SessionOptionValue, SetSessionOptionsRequest,
    SetSessionOptionsResult, close_session_result,
};

pub(super) const CLOSE_PREPARED_STATEMENT: &str = "ClosePreparedStatement";

pub(super) fn list() -> Vec<ActionType> {
    let actions = [
        ("CreatePreparedStatement", "Plans a statement and returns its handle and schemas"),
        (CLOSE_PREPARED_STATEMENT, "Frees nothing: a handle holds all of its statement"),
        ("CancelFlightInfo", "Stops the streams of a result"),
        ("CancelQuery", "The older form of CancelFlightInfo"),
        ("SetSessionOptions", "Sets or resets session properties"),
        ("GetSessionOptions", "Returns the session properties that are set"),
        ("CloseSession", "Returns the session to its defaults"),
    ];
    let action =
        |(name, text): (&str, &str)| ActionType { r#type: name.into(), description: text.into() };
    actions.map(action).into()
}

/// Returns the body of the action's result.
pub(super) async fn run(caller: &Caller, Action { r#type, body }: Action) -> Result<Vec<u8>> {
    Ok(match r#type.as_str() {
        "CreatePreparedStatement" => {
            let request: ActionCreatePreparedStatementRequest = unpack(body)?;
            refuse_transaction(request.transaction_id.as_ref())?;
            let value = statements::prepare(caller, request.query).await?.encode_to_vec().into();
            Any { type_url: ActionCreatePreparedStatementResult::type_url().into(), value }
                .encode_to_vec()
        }
        "CancelFlightInfo" => {
            let request: CancelFlightInfoRequest = decode(body)?;
            let status = cancel(caller, &request.info.unwrap_or_default())?;
            CancelFlightInfoResult::new(status).encode_to_vec()
        }
        "CancelQuery" => {
            let request: ActionCancelQueryRequest = unpack(body)?;
            // Its statuses have the same numbers.
            let result = cancel(caller, &decode(request.info)?)?.into();
            ActionCancelQueryResult { result }.as_any().encode_to_vec()
        }
        "SetSessionOptions" => set_options(caller, decode(body)?).await?.encode_to_vec(),
        "GetSessionOptions" => options(caller)?.encode_to_vec(),
        "CloseSession" => {
            caller.close_session();
            CloseSessionResult { status: close_session_result::Status::Closed.into() }
                .encode_to_vec()
        }
        "BeginTransaction" | "EndTransaction" | "BeginSavepoint" | "EndSavepoint" => {
            return Err(Error::Unimplemented(NO_TRANSACTIONS.into()));
        }
        "CreatePreparedSubstraitPlan" => return Err(Error::Unimplemented(NO_SUBSTRAIT.into())),
        other => {
            return Err(Error::Unimplemented(format!(
                "there is no action {other}; see ListActions"
            )));
        }
    })
}

fn decode<T: Message + Default>(body: Bytes) -> Result<T> {
    T::decode(body)
        .map_err(|error| Error::Invalid(format!("the action's body is not valid: {error}")))
}

/// Flight SQL wraps its bodies in `Any`, and Flight itself does not.
fn unpack<T: ProstMessageExt>(body: Bytes) -> Result<T> {
    let any: Any = decode(body)?;
    if !any.is::<T>() {
        return Err(Error::Invalid(format!("the action's body must be {}", T::type_url())));
    }
    decode(any.value)
}

fn cancel(caller: &Caller, info: &FlightInfo) -> Result<CancelStatus> {
    let stopped = download::cancel(caller, info)?;
    Ok(if stopped { CancelStatus::Cancelled } else { CancelStatus::NotCancellable })
}

fn options(caller: &Caller) -> Result<GetSessionOptionsResult> {
    let session = caller.session()?;
    // ADBC reads its current catalog here, so the default counts until one is set.
    let default = caller.gateway.engine.catalogs(&session).into_iter().next();
    let texts = default.map(|name| ("catalog", name)).into_iter().chain(session.options());
    let option = |(name, text): (&str, String)| {
        (name.to_owned(), SessionOptionValue { value: Some(Value::StringValue(text)) })
    };
    Ok(GetSessionOptionsResult { session_options: texts.map(option).collect() })
}

async fn set_options(
    caller: &Caller,
    request: SetSessionOptionsRequest,
) -> Result<SetSessionOptionsResult> {
    let mut session = caller.session()?;
    let mut errors = BTreeMap::new();
    // In order of name, the catalog and the cluster login come before the schema that needs them.
    for (name, option) in request.session_options {
        if let Err(reason) = set_option(caller, &mut session, &name, option).await? {
            errors.insert(name, Refusal { value: reason.into() });
        }
    }
    caller.keep(session)?;
    Ok(SetSessionOptionsResult { errors })
}

/// The protocol has a bare code for a bad name or value. Other failures, such as a catalog or schema
/// that does not exist, fail the call, with their own status and a message.
async fn set_option(
    caller: &Caller,
    session: &mut Session,
    name: &str,
    option: SessionOptionValue,
) -> Result<Result<(), Reason>> {
    if !Session::PROPERTIES.iter().any(|known| known.eq_ignore_ascii_case(name)) {
        return Ok(Err(Reason::InvalidName));
    }
    let text = match option.value {
        None => String::new(),
        Some(Value::StringValue(text)) => text,
        Some(Value::BoolValue(value)) => value.to_string(),
        Some(Value::Int64Value(value)) => value.to_string(),
        Some(Value::DoubleValue(value)) => value.to_string(),
        Some(Value::StringListValue(_)) => return Ok(Err(Reason::InvalidValue)),
    };
    let mut changed = session.clone();
    match caller.gateway.engine.set_option(&mut changed, name, &text).await {
        Ok(()) => *session = changed,
        Err(error) if error.kind() == ErrorKind::InvalidArgument => {
            return Ok(Err(Reason::InvalidValue));
        }
        Err(error) => return Err(error.into()),
    }
    Ok(Ok(()))
}
