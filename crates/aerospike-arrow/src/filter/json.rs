//! `json_extract_scalar(column, path) = text`, over the stored values that would be written so.

use aerospike::expressions::{self as exp, ExpType};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;

use super::bound::Bound;
use super::place::{Hop, Place};
use crate::value::particle;
use crate::{Literal, Step};

const MAX_STEPS: usize = 16;
/// Each step that is a number can be taken in three ways.
const MAX_ROUTES: usize = 9;

/// Keeps at least the records where the scalar at `path` has this text. `None` if the server cannot tell.
pub(super) fn scalar_equals(bin: &str, path: &[Step], text: &str) -> Option<Bound> {
    let mut routes = vec![Vec::new()];
    for (depth, step) in path.iter().enumerate() {
        let key = match step {
            Step::Field(key) | Step::MapKey(Literal::String(key)) => key.clone(),
            Step::Index(index @ 0..) | Step::MapKey(Literal::Integer(index)) => index.to_string(),
            _ => return None,
        };
        let hops = hops_for(&key)?;
        let extended = |route: &Vec<Hop>| {
            let route = route.clone();
            hops.iter().map(move |hop| [&route[..], std::slice::from_ref(hop)].concat())
        };
        routes = routes.iter().flat_map(extended).collect();
        if depth >= MAX_STEPS
            || routes.len() > MAX_ROUTES
            || (depth > 0 && may_enter_geojson(&key, text))
        {
            return None;
        }
    }
    let matches = routes.into_iter().map(|hops| has_text(&Place::in_json(bin, hops), text));
    let is_geojson = Place::in_json(bin, Vec::new()).bin_has_type(particle::GEOJSON);
    Some(Bound::any(matches.chain([is_geojson])).exact_if(false).needing(Some(bin)))
}

/// The list positions and map keys that a step with this text selects.
fn hops_for(key: &str) -> Option<Vec<Hop>> {
    let mut hops = vec![Hop::Key(exp::string_val(key))];
    match key.parse::<i64>() {
        Ok(number) => {
            hops.push(Hop::Key(exp::int_val(number)));
            hops.extend((0..=i32::MAX.into()).contains(&number).then_some(Hop::Index(number)));
        }
        // Before version 7.1, a map key could be of any type.
        Err(_) if serde_json::from_str::<serde::de::IgnoredAny>(key).is_ok() => return None,
        Err(_) => {}
    }
    Some(hops)
}

/// GeoJSON reads as an object, but the server cannot look inside it.
fn may_enter_geojson(key: &str, text: &str) -> bool {
    match key {
        "type" => matches!(text, "Point" | "Polygon" | "MultiPolygon" | "AeroCircle" | "Feature"),
        _ => matches!(key, "coordinates" | "geometry" | "properties"),
    }
}

fn has_text(place: &Place<'_>, text: &str) -> Bound {
    let equals = |as_type, literal| Bound::of(exp::eq(place.value(as_type), literal));
    let mut forms = vec![equals(ExpType::String, exp::string_val(text))];
    if let Ok(integer) = text.parse() {
        forms.push(equals(ExpType::Int, exp::int_val(integer)));
    } else if let Ok(unsigned) = text.parse::<u64>() {
        forms.push(equals(ExpType::Int, exp::int_val(unsigned.cast_signed())));
    }
    match text.parse::<f64>() {
        Ok(float) if float.is_nan() => {
            forms
                .push(Bound::of(exp::ne(place.value(ExpType::Float), place.value(ExpType::Float))));
        }
        Ok(float) => forms.push(equals(ExpType::Float, exp::float_val(float))),
        Err(_) => {}
    }
    if let Ok(boolean) = text.parse() {
        forms.push(equals(ExpType::Bool, exp::bool_val(boolean)));
    }
    if let Ok(bytes) = BASE64_STANDARD.decode(text) {
        forms.push(equals(ExpType::Blob, exp::blob_val(bytes)));
        forms.extend((!place.is_nested()).then(|| place.is_other_blob()));
    }
    Bound::any(forms)
}
