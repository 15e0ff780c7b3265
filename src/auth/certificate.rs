//! Reads a user's name from a client certificate.

use rustls::pki_types::CertificateDer;
use simple_asn1::ASN1Block::{
    IA5String, ObjectIdentifier, PrintableString, Sequence, Set, TeletexString, UTF8String,
};

/// The subject's common name, if it has exactly one.
pub(crate) fn common_name(certificate: &CertificateDer<'_>) -> Option<String> {
    let certificate = webpki::EndEntityCert::try_from(certificate).ok()?;
    let subject = simple_asn1::from_der(certificate.subject()).ok()?;
    let attributes = subject.iter().flat_map(|block| match block {
        Set(_, attributes) => attributes.as_slice(),
        _ => &[],
    });
    let mut names = attributes.filter_map(|attribute| match attribute {
        Sequence(_, pair) => match pair.as_slice() {
            [
                ObjectIdentifier(_, id),
                UTF8String(_, name)
                | PrintableString(_, name)
                | IA5String(_, name)
                | TeletexString(_, name),
            ] if id.as_vec::<u64>().is_ok_and(|id| id == [2, 5, 4, 3]) => Some(name),
            _ => None,
        },
        _ => None,
    });
    names.next().filter(|_| names.next().is_none()).cloned()
}
