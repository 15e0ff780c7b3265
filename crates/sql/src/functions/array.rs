use super::Registry; pub(super) fn register(_: &mut Registry) {} pub(crate) fn ordinals(mut a: Vec<crate::typed::Typed>) -> crate::Result<crate::typed::Typed> { Ok(a.remove(0)) }
