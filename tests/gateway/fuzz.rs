//! Damaged tickets, commands, actions and uploads get a refusal, and never an internal error.

use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray, RecordBatch, StringArray};
use arrow::datatypes::Int32Type;
use arrow_flight::sql::*;
use arrow_flight::{Action, CancelFlightInfoRequest, FlightDescriptor, FlightEndpoint, Ticket};
use bytes::Bytes;
use futures::stream;
use prost::Message;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use tonic::Code;

use crate::client::{Result, command, messages, prepared, statement};
use crate::metadata::tables;
use crate::process::Gateway;
use crate::samples::simulator_with;

fn damage(bytes: &[u8], random: &mut StdRng) -> Bytes {
    let mut bytes = bytes.to_vec();
    for _ in 0..random.random_range(1..4) {
        let at = random.random_range(0..bytes.len());
        match random.random_range(0..8) {
            0 => bytes.truncate(at.max(1)),
            1 => bytes.insert(at, random.random()),
            2 | 3 => bytes[at] = *[0, 0x7f, 0x80, 0xff].choose(random).unwrap(),
            _ => bytes[at] ^= 1 << random.random_range(0..8),
        }
    }
    bytes.into()
}

#[track_caller]
fn assert_handled<T>(outcome: Result<T>, input: &[u8]) {
    if let Err(status) = outcome {
        let is_ours = matches!(status.code(), Code::Internal | Code::Unknown | Code::Unavailable);
        assert!(!is_ours, "{status:?} for {}", input.escape_ascii());
    }
}

#[tokio::test]
async fn damaged_tickets_commands_and_actions() {
    let gateway = Gateway::serve(simulator_with("fuzzed", 3), &[]);
    let (client, random) = (gateway.client(), &mut StdRng::seed_from_u64(1));
    let sql = "SELECT n + 1, upper(name) FROM test.fuzzed WHERE n IN (1, 2) ORDER BY 1";
    let info = client.info(statement(sql)).await.unwrap();
    let ticket = &info.endpoint[0].ticket.as_ref().unwrap().ticket;
    let commands = [
        statement(sql),
        FlightDescriptor::new_cmd(sql),
        prepared(client.prepare(sql).await.unwrap().prepared_statement_handle),
        command(&CommandGetTables {
            catalog: Some("aerospike".into()),
            ..tables(r"fuzze_\%%", false)
        }),
        command(&CommandGetSqlInfo { info: (0..40).collect() }),
        command(&CommandGetPrimaryKeys { table: "fuzzed".into(), ..Default::default() }),
    ];
    let prepare = ActionCreatePreparedStatementRequest { query: sql.into(), transaction_id: None };
    let actions = [
        ("CreatePreparedStatement", prepare.as_any().encode_to_vec()),
        ("CancelFlightInfo", CancelFlightInfoRequest::new(info.clone()).encode_to_vec()),
        ("SetSessionOptions", b"\x0a\x10\x0a\x06schema\x12\x06\x0a\x04test".to_vec()),
    ];
    for _ in 0..400 {
        let forged = damage(ticket, random);
        let outcome =
            client.open(&FlightEndpoint::new().with_ticket(Ticket::new(forged.clone()))).await;
        assert!(outcome.is_err() || forged == ticket, "{}", forged.escape_ascii());
        assert_handled(outcome, &forged);

        let bytes = damage(&commands.choose(random).unwrap().cmd, random);
        assert_handled(client.fetch(FlightDescriptor::new_cmd(bytes.clone())).await, &bytes);

        let (name, body) = actions.choose(random).unwrap();
        let body = damage(body, random);
        assert_handled(client.rpc().do_action(Action::new(*name, body.clone())).await, &body);
    }
    assert_eq!(client.query(sql).await.unwrap().len(), 2);
    assert!(!gateway.log().contains("panicked"));
}

#[tokio::test]
async fn damaged_uploads() {
    let gateway = Gateway::serve(simulator_with("fuzzed", 3), &[]);
    let (client, random) = (gateway.client(), &mut StdRng::seed_from_u64(2));
    let handle = client.prepare("SELECT ?, ?").await.unwrap().prepared_statement_handle;
    let lists = ListArray::from_iter_primitive::<Int32Type, _, _>([Some([Some(1), None]), None]);
    let columns: [ArrayRef; 2] =
        [Arc::new(StringArray::from(vec![Some("text"), None])), Arc::new(lists)];
    let batch = RecordBatch::try_from_iter(std::iter::zip(["0", "1"], columns)).unwrap();
    let whole = messages(prepared(handle), vec![batch]).await;
    let mut refused = 0;
    for _ in 0..1500 {
        let mut upload = whole.clone();
        let part = match random.random_range(0..4) {
            0 => &mut upload[0].data_header,
            1 => &mut upload[1].data_body,
            _ => &mut upload[1].data_header,
        };
        *part = damage(part, random);
        let damaged = part.clone();
        let outcome = client.upload(stream::iter(upload)).await;
        refused += usize::from(outcome.is_err());
        assert_handled(outcome, &damaged);
    }
    assert!(refused > 500, "{refused}");
    assert!(client.upload(stream::iter(whole)).await.is_ok());
}
