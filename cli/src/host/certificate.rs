//! `certificate`: a private authority, and a service's certificate from it.

use std::{fs, path::Path};

use anyhow::{Context, Result};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
};
use time::{Duration, OffsetDateTime};

use crate::{access, show};

const AUTHORITY_DAYS: i64 = 3650;
/// The most that Apple's systems accept.
const SERVICE_DAYS: i64 = 825;

fn lasting(days: i64, name: &str, mut parameters: CertificateParams) -> CertificateParams {
    // From yesterday, for the clocks that are behind.
    parameters.not_before = OffsetDateTime::now_utc() - Duration::DAY;
    parameters.not_after = parameters.not_before + Duration::days(days);
    parameters.distinguished_name.push(DnType::CommonName, name);
    parameters
}

/// An authority that is already in the folder stays, so that its clients go on trusting the new certificate.
pub fn make(folder: &Path, names: Vec<String>) -> Result<u8> {
    let [ca, ca_key, service, service_key] =
        ["ca.pem", "ca.key", "service.pem", "service.key"].map(|it| folder.join(it));
    let write = |path: &Path, text| fs::write(path, text).with_context(|| format!("cannot write {}", path.display()));
    let mut parameters = CertificateParams::new(names).context("a name must be a host's name or address, in ASCII")?;
    (parameters.extended_key_usages, parameters.use_authority_key_identifier_extension) =
        (vec![ExtendedKeyUsagePurpose::ServerAuth], true);

    let mut authority = lasting(AUTHORITY_DAYS, "cufo authority", CertificateParams::default());
    (authority.is_ca, authority.key_usages) =
        (IsCa::Ca(BasicConstraints::Constrained(0)), vec![KeyUsagePurpose::KeyCertSign]);
    if !ca.exists() && !ca_key.exists() {
        access::write_private(&ca_key, &KeyPair::generate()?.serialize_pem())?;
    }
    let signer =
        KeyPair::from_pem(&access::read(&ca_key)?).with_context(|| format!("cannot use {}", ca_key.display()))?;
    if !ca.exists() {
        write(&ca, authority.self_signed(&signer)?.pem())?;
    }
    let key = KeyPair::generate()?;
    let signed = lasting(SERVICE_DAYS, "cufo service", parameters).signed_by(&key, &Issuer::new(authority, signer))?;
    access::write_private(&service_key, &key.serialize_pem())?;
    write(&service, signed.pem())?;
    let [ca, service, service_key] = [&ca, &service, &service_key].map(|path| path.display());
    show::say(&format!("for the service: --tls-cert {service} --tls-key {service_key}; it lasts {SERVICE_DAYS} days"));
    show::say(&format!("for clients and workers: --ca-cert {ca}"));
    Ok(0)
}
