//! Functions of varbinary: encodings and hashes.

use base64::Engine;
use base64::alphabet::{self, Alphabet};
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use ring::{digest, hmac};

use super::string::{pad, substring};
use super::{Registry, check_length};
use crate::Result;
use crate::datum::Datum;
use crate::error::{ensure, invalid};
use crate::kernel::Row;
use crate::typed::Typed;

const STANDARD: GeneralPurpose = base64_engine(&alphabet::STANDARD);
const URL_SAFE: GeneralPurpose = base64_engine(&alphabet::URL_SAFE);
const BASE32: &[u8; 32] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZ234567";
const DECODER: &str = "varchar -> varbinary | varbinary -> varbinary";

pub(super) fn register(registry: &mut Registry) {
    registry.strict("length", "varbinary -> bigint", |row| Ok(row[0].bytes().len().into()));
    registry.strict("concat", "varbinary, varbinary... -> varbinary", |row| {
        check_length(row.iter().map(|part| part.bytes().len()).sum())?;
        Ok(row.iter().flat_map(Datum::bytes).copied().collect::<Vec<_>>().into())
    });
    registry.strict("reverse", "varbinary -> varbinary", |row| {
        Ok(row[0].bytes().iter().rev().copied().collect::<Vec<_>>().into())
    });
    registry.strict("substr|substring", "varbinary, bigint, bigint? -> varbinary", |row| {
        Ok(row[0].bytes()[substring(row[0].bytes().len(), row)].into())
    });
    registry.strict("lpad", "varbinary, bigint, varbinary -> varbinary", |row| {
        Ok(pad(row[0].bytes(), row[1].integer(), row[2].bytes(), true)?.into())
    });
    registry.strict("rpad", "varbinary, bigint, varbinary -> varbinary", |row| {
        Ok(pad(row[0].bytes(), row[1].integer(), row[2].bytes(), false)?.into())
    });

    registry.strict("to_utf8", "varchar -> varbinary", |row| Ok(row[0].bytes().into()));
    registry.strict("from_utf8", "varbinary, varchar? -> varchar", |row| {
        let replacement = row.get(1).map_or("\u{fffd}", Datum::text);
        ensure!(
            replacement.chars().count() <= 1,
            "from_utf8 needs a replacement of at most one character"
        );
        let parts = row[0].bytes().utf8_chunks().flat_map(|chunk| {
            [chunk.valid(), if chunk.invalid().is_empty() { "" } else { replacement }]
        });
        Ok(parts.collect::<String>().into())
    });
    registry.strict("to_hex", "varbinary -> varchar", |row| {
        Ok(hex::encode_upper(row[0].bytes()).into())
    });
    registry.strict("from_hex", DECODER, |row| {
        Ok(hex::decode(row[0].bytes())
            .map_err(|error| invalid!("the text is not hexadecimal: {error}"))?
            .into())
    });
    registry.strict("to_base64", "varbinary -> varchar", |row| {
        Ok(STANDARD.encode(row[0].bytes()).into())
    });
    registry.strict("to_base64url", "varbinary -> varchar", |row| {
        Ok(URL_SAFE.encode(row[0].bytes()).into())
    });
    registry.strict("from_base64", DECODER, |row| from_base64(&STANDARD, row));
    registry.strict("from_base64url", DECODER, |row| from_base64(&URL_SAFE, row));
    registry.strict(
        "to_base32",
        "varbinary -> varchar",
        |row| Ok(to_base32(row[0].bytes()).into()),
    );
    registry.strict("from_base32", DECODER, |row| {
        Ok(from_base32(row[0].bytes()).ok_or_else(|| invalid!("the text is not base 32"))?.into())
    });

    registry.strict("to_big_endian_32", "integer -> varbinary", |row| {
        Ok((row[0].integer() as i32).to_be_bytes().to_vec().into())
    });
    registry.strict("to_big_endian_64", "bigint -> varbinary", |row| {
        Ok(row[0].integer().to_be_bytes().to_vec().into())
    });
    registry.strict("to_ieee754_32", "real -> varbinary", |row| {
        Ok((row[0].double() as f32).to_be_bytes().to_vec().into())
    });
    registry.strict("to_ieee754_64", "double -> varbinary", |row| {
        Ok(row[0].double().to_be_bytes().to_vec().into())
    });
    registry.strict("from_big_endian_32", "varbinary -> integer", |row| {
        Ok(i32::from_be_bytes(exactly(row)?).into())
    });
    registry.strict("from_big_endian_64", "varbinary -> bigint", |row| {
        Ok(i64::from_be_bytes(exactly(row)?).into())
    });
    registry.strict("from_ieee754_32", "varbinary -> real", |row| {
        Ok(f64::from(f32::from_be_bytes(exactly(row)?)).into())
    });
    registry.strict("from_ieee754_64", "varbinary -> double", |row| {
        Ok(f64::from_be_bytes(exactly(row)?).into())
    });

    registry
        .strict("crc32", "varbinary -> bigint", |row| Ok(crc32fast::hash(row[0].bytes()).into()));
    registry.strict("xxhash64", "varbinary -> varbinary", |row| {
        Ok(twox_hash::XxHash64::oneshot(0, row[0].bytes()).to_be_bytes().to_vec().into())
    });
    registry.composed("md5", "varbinary -> varbinary", |call| {
        Ok(Typed::native(
            datafusion::functions::crypto::digest(),
            vec![call.value(0), Typed::text("md5")],
            call.returns,
        ))
    });
    registry.strict("sha1", "varbinary -> varbinary", |row| {
        hash(&digest::SHA1_FOR_LEGACY_USE_ONLY, row)
    });
    registry.strict("sha256", "varbinary -> varbinary", |row| hash(&digest::SHA256, row));
    registry.strict("sha512", "varbinary -> varbinary", |row| hash(&digest::SHA512, row));
    registry.strict("hmac_sha1", "varbinary, varbinary -> varbinary", |row| {
        sign(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, row)
    });
    registry.strict("hmac_sha256", "varbinary, varbinary -> varbinary", |row| {
        sign(hmac::HMAC_SHA256, row)
    });
    registry.strict("hmac_sha512", "varbinary, varbinary -> varbinary", |row| {
        sign(hmac::HMAC_SHA512, row)
    });
}

/// As lenient as Java's decoder.
const fn base64_engine(alphabet: &Alphabet) -> GeneralPurpose {
    let config = GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent);
    GeneralPurpose::new(alphabet, config)
}

fn from_base64(engine: &GeneralPurpose, row: &Row) -> Result<Datum<'static>> {
    Ok(engine
        .decode(row[0].bytes())
        .map_err(|error| invalid!("the text is not base 64: {error}"))?
        .into())
}

fn to_base32(bytes: &[u8]) -> String {
    let encode = |group: &[u8]| {
        let bits = group
            .iter()
            .zip((0..5).rev())
            .fold(0, |bits, (byte, place)| bits | u64::from(*byte) << (8 * place));
        let used = (group.len() * 8).div_ceil(5);
        (0..8).map(move |index| {
            if index < used {
                char::from(BASE32[(bits >> (35 - 5 * index)) as usize & 31])
            } else {
                '='
            }
        })
    };
    bytes.chunks(5).flat_map(encode).collect()
}

fn from_base32(text: &[u8]) -> Option<Vec<u8>> {
    let digits = &text[..text.iter().rposition(|digit| *digit != b'=').map_or(0, |last| last + 1)];
    let (mut bytes, mut bits, mut held) = (Vec::new(), 0_usize, 0);
    for digit in digits {
        bits = (bits << 5 | BASE32.iter().position(|known| known == digit)?) & 0xffff;
        held += 5;
        if held >= 8 {
            held -= 8;
            bytes.push((bits >> held) as u8);
        }
    }
    (held < 5).then_some(bytes)
}

fn exactly<const LENGTH: usize>(row: &Row) -> Result<[u8; LENGTH]> {
    row[0]
        .bytes()
        .try_into()
        .map_err(|_| invalid!("expected {LENGTH} bytes, not {}", row[0].bytes().len()))
}

fn hash(algorithm: &'static digest::Algorithm, row: &Row) -> Result<Datum<'static>> {
    Ok(digest::digest(algorithm, row[0].bytes()).as_ref().to_vec().into())
}

fn sign(algorithm: hmac::Algorithm, row: &Row) -> Result<Datum<'static>> {
    ensure!(!row[1].bytes().is_empty(), "an HMAC needs a key that is not empty");
    Ok(hmac::sign(&hmac::Key::new(algorithm, row[1].bytes()), row[0].bytes())
        .as_ref()
        .to_vec()
        .into())
}
