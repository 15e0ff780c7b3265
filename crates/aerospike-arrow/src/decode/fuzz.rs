//! Random records: their place in a frame changes nothing, and damage gives no panic.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, TimeUnit};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::RecordDecoder;
use crate::infer::BinObserver;
use crate::msgpack::{PackedKey, Unpacker, pack};
use crate::read::{Sink, Tally, Verdict};
use crate::value::{Value, particle};
use crate::wire::request::Body;
use crate::wire::{FRAME_HEADER, MESSAGE_HEADER, field, op};
use crate::{Column, Error, JSON, MisfitPolicy, Read, Result, SetName, Source, TimeFormat};

const BINS: [&str; 3] = ["a", "b", "fifteen_letters"];

fn random_type(rng: &mut StdRng, depth: u32) -> DataType {
    let field = |rng: &mut StdRng, name| Field::new(name, random_type(rng, depth + 1), true);
    match rng.random_range(if depth < 3 { 0 } else { 9 }..20) {
        // These have loops of their own, and would hardly ever come up.
        0 => DataType::new_list(DataType::Int64, true),
        6 => {
            let key = Field::new("key", DataType::Utf8, false);
            let pair = vec![key, Field::new("value", DataType::Int64, true)];
            DataType::Map(Arc::new(Field::new_struct("entries", pair, false)), false)
        }
        1..3 => DataType::List(Arc::new(field(rng, "item"))),
        3..6 => DataType::Struct([field(rng, "a"), field(rng, "b")].into_iter().collect()),
        7..9 => {
            let pair = vec![field(rng, "key").with_nullable(false), field(rng, "value")];
            DataType::Map(Arc::new(Field::new_struct("entries", pair, false)), false)
        }
        9 => DataType::Boolean,
        10 => DataType::Int8,
        11 => DataType::Float32,
        12 => DataType::Decimal128(38, 3),
        13 => DataType::Timestamp(TimeUnit::Nanosecond, None),
        14 => DataType::Binary,
        15 => JSON,
        16 => DataType::Int64,
        17 => DataType::Float64,
        _ => DataType::Utf8,
    }
}

fn pack_random(rng: &mut StdRng, out: &mut Vec<u8>, depth: u32) {
    let texts = [
        "a",
        "b",
        "é\"",
        "-1.5e2",
        "2024-02-29T01:02",
        "2024-02-29T01:02Z",
        "2024-02-29T01:02\\",
        "2024-02-29T01:02:03.5+01:00",
    ];
    let length = rng.random_range(0..4);
    let (value, children) =
        match rng.random_range(if depth < 4 { 0 } else { 4 }..if depth > 0 { 12 } else { 4 }) {
            0 | 1 => (Value::List(length), length),
            2 | 3 => (Value::Map(length), 2 * length),
            4 => (Value::Nil, 0),
            5 | 8 => (Value::Integer(rng.random::<i64>() >> rng.random_range(0..64)), 0),
            6 => (Value::Float(f64::from_bits(rng.random())), 0),
            7 => (Value::Blob(b"\xff"), 0),
            _ => (Value::String(texts.choose(rng).unwrap().as_bytes()), 0),
        };
    pack(out, value);
    (0..children).for_each(|_| pack_random(rng, out, depth + 1));
}

/// Replaces the bytes, and gives their particle type.
fn random_scalar(rng: &mut StdRng, bytes: &mut Vec<u8>) -> u8 {
    let kind = *[particle::INTEGER, particle::FLOAT, particle::STRING].choose(rng).unwrap();
    let len = if kind == particle::STRING { rng.random_range(0..40) } else { 8 };
    *bytes = (0..len).map(|_| rng.random_range(0..130)).collect();
    kind
}

fn random_record(rng: &mut StdRng, may_be_mistyped: bool) -> Vec<u8> {
    let mut body = Body::default();
    if rng.random() {
        body.field(field::NAMESPACE, b"test");
        body.field(field::DIGEST, &[0; 20]);
        body.field(field::SET, b"fuzz");
    }
    body.field(field::KEY, b"\x03key");
    for _ in 0..rng.random_range(0..4) {
        let mut bytes = Vec::new();
        pack_random(rng, &mut bytes, 0);
        let particle = match bytes[0] {
            _ if rng.random_ratio(1, 2) => random_scalar(rng, &mut bytes),
            _ if may_be_mistyped && rng.random_ratio(1, 10) => rng.random_range(0..25),
            0x90.. => particle::LIST,
            _ => particle::MAP,
        };
        body.op(op::READ, BINS.choose(rng).unwrap(), particle, &bytes);
    }
    body.message(0, Duration::ZERO).split_off(FRAME_HEADER)
}

fn random_read(rng: &mut StdRng) -> Read {
    let mut columns =
        vec![Column::new("key", JSON, Source::Key), Column::new("all", JSON, Source::Record)];
    for _ in 0..3 {
        let name = (*BINS.choose(rng).unwrap()).to_owned();
        let format = *[TimeFormat::EpochDays, TimeFormat::Iso8601].choose(rng).unwrap();
        columns.push(Column::new("c", random_type(rng, 0), Source::Bin { name, format }));
    }
    Read {
        misfits: if rng.random_ratio(1, 5) { MisfitPolicy::Fail } else { MisfitPolicy::Null },
        ..Read::new(SetName::new("test", "fuzz"), columns)
    }
}

fn decode(read: &Read, frames: &[Vec<u8>]) -> Result<RecordBatch> {
    let mut decoder = RecordDecoder::new(read, Tally::default())?;
    let mut observer = BinObserver::default();
    for frame in frames {
        decoder.fill(&mut frame.as_slice(), |message| {
            let mut bins = message.bins;
            while let Some(bin) = bins.next()? {
                observer.observe(bin);
            }
            Ok(Verdict::Record(&[0; 20]))
        })?;
    }
    let batch = decoder.take()?;
    for column in batch.columns() {
        column.to_data().validate_full().unwrap();
    }
    for observed in observer.take().values() {
        crate::check_writable(&observed.nested_type()).unwrap();
    }
    Ok(batch)
}

/// Alone in its frame, a record has no block to share, and ends too soon for the quick paths.
#[test]
fn a_record_reads_the_same_alone_and_among_others() {
    let mut rng = StdRng::seed_from_u64(7);
    for _ in 0..100 {
        let read = Read { misfits: MisfitPolicy::Null, ..random_read(&mut rng) };
        let mut records: Vec<_> = (0..150).map(|_| random_record(&mut rng, false)).collect();
        // A block whose rows all have a bin takes another path.
        if rng.random() {
            let usual = records[0].clone();
            records
                .iter_mut()
                .filter(|_| rng.random_ratio(63, 64))
                .for_each(|it| it.clone_from(&usual));
        }
        let frames: Vec<_> = records.chunks(rng.random_range(2..150)).map(<[_]>::concat).collect();
        let together = decode(&read, &frames).unwrap();
        assert_eq!(together.num_rows(), records.len());
        for (row, record) in records.into_iter().enumerate() {
            assert_eq!(together.slice(row, 1), decode(&read, &[record]).unwrap(), "row {row}");
        }
    }
}

#[test]
fn a_bin_that_belies_its_header_is_refused() {
    let record = |kind, value: &[u8]| {
        let mut body = Body::default();
        body.op(op::READ, "a", kind, value);
        body.message(0, Duration::ZERO).split_off(FRAME_HEADER)
    };
    let reading = |bin| Read::new(SetName::new("test", "fuzz"), vec![Column::bin(bin, JSON)]);
    let sound = record(particle::LIST, &[0x91, 1]);
    // The length leaves out the name's one byte, which is also the next message's first.
    let mut too_short = record(particle::NIL, &[]);
    too_short.pop();
    too_short[MESSAGE_HEADER + 3] -= 1;
    let mut expected = sound.clone();
    expected[MESSAGE_HEADER + 8] = MESSAGE_HEADER as u8;
    let map_as_list = record(particle::LIST, &[0x81, 1, 2]);

    for (bin, first, second) in
        [("a", &sound, &map_as_list), ("b", &sound, &too_short), ("b", &expected, &too_short)]
    {
        // Without the observer of `decode`, which would refuse the bin first.
        let mut decoder = RecordDecoder::new(&reading(bin), Tally::default()).unwrap();
        let frame = [&first[..], second, &sound].concat();
        let outcome = decoder.fill(&mut frame.as_slice(), |_| Ok(Verdict::Record(&[0; 20])));
        assert!(matches!(outcome, Err(Error::Corrupt(_))), "{bin} of {frame:?}");
    }
}

#[test]
fn a_misfit_that_is_also_cut_short_is_refused() {
    let record = |map: &[u8]| {
        let mut body = Body::default();
        body.op(op::READ, "a", particle::MAP, map);
        body.message(0, Duration::ZERO).split_off(FRAME_HEADER)
    };
    let pair = vec![Field::new("key", DataType::Utf8, false), Field::new("value", JSON, true)];
    let map = DataType::Map(Arc::new(Field::new_struct("entries", pair, false)), false);
    let read = Read {
        misfits: MisfitPolicy::Null,
        ..Read::new(SetName::new("test", "fuzz"), vec![Column::bin("a", map)])
    };
    // Without the observer of `decode`, which would refuse the bin first.
    let fill = |map: &[u8]| {
        let frame = [record(map), record(&[0x80])].concat();
        let mut decoder = RecordDecoder::new(&read, Tally::default())?;
        decoder.fill(&mut frame.as_slice(), |_| Ok(Verdict::Record(&[0; 20])))?;
        decoder.take()
    };
    assert_eq!(fill(&[0x81, 1, 2]).unwrap().column(0).null_count(), 1);
    assert!(matches!(fill(&[0x82, 1, 2, 3]), Err(Error::Corrupt(_))));
}

/// The bytes that it lacks come right behind it, where a quick read takes them for its own.
#[test]
fn a_collection_that_is_cut_short_is_refused() {
    let nullable = |name, data_type| Field::new(name, data_type, true);
    let pair = vec![Field::new("key", DataType::Utf8, false), nullable("value", DataType::Int64)];
    let map = DataType::Map(Arc::new(Field::new_struct("entries", pair, false)), false);
    let row = DataType::Struct(vec![nullable("k", DataType::Int64)].into());
    let list = DataType::new_list(DataType::Int64, true);
    // The last integer's one byte is missing. The next message's first is read in its place.
    let entry = [0xa2, particle::STRING, b'k', 0xcc];
    let cases = [
        (particle::LIST, &[0x91][..], &entry[3..], vec![list.clone(), JSON]),
        (particle::LIST, &[0xdc, 0, 1], &entry[3..], vec![list, JSON]),
        (particle::MAP, &[0x81], &entry, vec![map.clone(), row.clone(), JSON]),
        (particle::MAP, &[0xde, 0, 1], &entry, vec![map, row, JSON]),
    ];
    for (kind, head, members, types) in cases {
        let record = |last: &[u8]| {
            let mut body = Body::default();
            body.op(op::READ, "a", kind, &[head, members, last].concat());
            body.message(0, Duration::ZERO).split_off(FRAME_HEADER)
        };
        let columns = types.into_iter().map(|data_type| Column::bin("a", data_type));
        for column in columns.chain([Column::new("all", JSON, Source::Record)]) {
            let read = Read {
                misfits: MisfitPolicy::Null,
                ..Read::new(SetName::new("test", "fuzz"), vec![column])
            };
            // Without the observer of `decode`, which would refuse the bin first.
            let fill = |last: &[u8]| {
                let frame = [record(last), record(&[200]).repeat(4)].concat();
                let mut decoder = RecordDecoder::new(&read, Tally::default())?;
                decoder.fill(&mut frame.as_slice(), |_| Ok(Verdict::Record(&[0; 20])))?;
                decoder.take()
            };
            assert_eq!(fill(&[200]).unwrap().column(0).null_count(), 0);
            assert!(matches!(fill(&[]), Err(Error::Corrupt(_))), "{head:?} as {:?}", read.columns);
        }
    }
}

#[test]
fn a_quick_integer_is_what_the_full_reader_finds() {
    let mut rng = StdRng::seed_from_u64(3);
    for marker in (0..=255).flat_map(|marker| [marker; 20]) {
        let mut bytes: [u8; 40] = rng.random();
        bytes[0] = marker;
        let mut quick = Unpacker::new(bytes.as_slice().into());
        let mut full = quick;
        match (quick.common_integer(), full.next()) {
            (Some(integer), value) => {
                assert_eq!((Ok(Value::Integer(integer)), quick.next()), (value, full.next()));
            }
            (None, value) => assert!(marker == 0xcf || !matches!(value, Ok(Value::Integer(_)))),
        }
    }
}

#[test]
fn a_packed_key_matches_only_its_own_string() {
    let texts = [0, 1, 13, 14, 15, 16, 30, 31, 300]
        .map(|len| ["k".repeat(len), "k".repeat(len) + "a", "a".to_owned() + &"k".repeat(len)]);
    let texts = texts.as_flattened();
    for (wanted, met) in texts.iter().flat_map(|one| texts.iter().map(move |other| (one, other))) {
        let mut packed = Vec::new();
        pack(&mut packed, Value::String(met.as_bytes()));
        packed.extend([7; 40]);
        let mut contents = Unpacker::new(packed.as_slice().into());
        assert_eq!(contents.string_like(&PackedKey::new(wanted)).is_some(), wanted == met);
        let next = if wanted == met { Value::Integer(7) } else { Value::String(met.as_bytes()) };
        assert_eq!(contents.next(), Ok(next));
    }
}

#[test]
fn damage_gives_an_error_or_a_valid_batch() {
    let setting = |name| std::env::var(name).ok().and_then(|text| text.parse().ok());
    let cases = setting("FUZZ_CASES").unwrap_or(3000);
    let mut rng = StdRng::seed_from_u64(setting("FUZZ_SEED").unwrap_or(5));
    let mut decoded = 0;
    for _ in 0..cases {
        let mut frame: Vec<u8> = (0..4).flat_map(|_| random_record(&mut rng, true)).collect();
        for _ in 0..rng.random_range(0..3) {
            let at = rng.random_range(0..frame.len());
            match rng.random_range(0..8) {
                0 => frame.truncate(at + 1),
                1 | 2 => frame[at] = rng.random_range(0xc0..0xe0),
                _ => frame[at] = rng.random(),
            }
        }
        decoded += u64::from(decode(&random_read(&mut rng), &[frame]).is_ok());
    }
    assert!((cases / 10..cases * 9 / 10).contains(&decoded), "{decoded} of {cases} decoded");
}
