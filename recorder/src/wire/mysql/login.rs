//! The connection phase of MySQL's protocol: the greeting, TLS, and the password.

use mysql_common::constants::CapabilityFlags;
use mysql_common::crypto::der::parse_pub_key_pkcs1;
use mysql_common::crypto::rsa::{GetRandom, Pkcs1OaepPadding, PublicKey};
use mysql_common::io::ParseBuf;
use mysql_common::packets::{AuthPlugin, AuthSwitchRequest, HandshakePacket};
use mysql_common::proto::sync_framed::MySyncFramed;
use mysql_common::scramble::{scramble_native, scramble_sha256};
use rustls::pki_types::SubjectPublicKeyInfoDer;
use rustls::pki_types::pem::PemObject;
use x509_cert::der::Decode;
use x509_cert::der::asn1::UintRef;
use x509_cert::spki::SubjectPublicKeyInfoRef;

use super::{Client, MAX_PACKET, OK};
use crate::wire::address::{Address, Endpoint, TlsMode};
use crate::wire::socket::{self, Socket};
use crate::wire::{Failure, tls};

const FOR_THE_LOGIN: CapabilityFlags = CapabilityFlags::CLIENT_PROTOCOL_41
    .union(CapabilityFlags::CLIENT_SECURE_CONNECTION)
    .union(CapabilityFlags::CLIENT_PLUGIN_AUTH);

/// Without CLIENT_LOCAL_FILES, so that no server can ask for a file.
const CAPABILITIES: CapabilityFlags = FOR_THE_LOGIN
    .union(CapabilityFlags::CLIENT_LONG_PASSWORD)
    .union(CapabilityFlags::CLIENT_LONG_FLAG)
    .union(CapabilityFlags::CLIENT_TRANSACTIONS)
    .union(CapabilityFlags::CLIENT_MULTI_STATEMENTS)
    .union(CapabilityFlags::CLIENT_MULTI_RESULTS)
    .union(CapabilityFlags::CLIENT_FOUND_ROWS);

const UTF8MB4_GENERAL_CI: u8 = 45;
const NONCE_LENGTH: usize = 20;

/// What the padding adds to a message: two SHA-1 hashes and two bytes.
const OAEP_OVERHEAD: usize = 42;

/// The first byte of a packet that goes on with a plug-in's exchange, and of one that starts another's.
const MORE: u8 = 0x01;
const SWITCH: u8 = 0xfe;

/// What `caching_sha2_password` says: the hash will do, or it needs the password itself.
const HASH_SUFFICES: u8 = 3;
const SEND_PASSWORD: u8 = 4;

/// How `sha256_password` and `caching_sha2_password` are asked for the server's RSA key.
const SHA256_KEY: u8 = 1;
const CACHING_SHA2_KEY: u8 = 2;

/// What a client asks of its session.
pub struct Wishes {
    pub capabilities: CapabilityFlags,
    /// MariaDB's further capabilities.
    pub extended: u32,
    pub collation: u8,
    /// It counts under CLIENT_CONNECT_WITH_DB.
    pub database: Vec<u8>,
    /// As they are sent. They count under CLIENT_CONNECT_ATTRS.
    pub attributes: Vec<u8>,
}

/// simdb's own select no database, not even the URL's, so that a name without a qualifier cannot mean
/// one of the user's tables.
impl Default for Wishes {
    fn default() -> Wishes {
        let (database, attributes) = Default::default();
        Wishes {
            capabilities: CAPABILITIES,
            extended: 0,
            collation: UTF8MB4_GENERAL_CI,
            database,
            attributes,
        }
    }
}

pub fn connect(address: &Address, endpoint: &Endpoint) -> Result<Client, Failure> {
    Ok(Greeted::at(endpoint)?.log_in(address, &Wishes::default())?.0)
}

/// A connection on which only the server has spoken.
pub struct Greeted {
    client: Client,
    is_local: bool,
    pub greeting: Vec<u8>,
}

impl Greeted {
    pub fn at(endpoint: &Endpoint) -> Result<Greeted, Failure> {
        let mut client = Client::new(socket::connect(endpoint)?);
        let greeting = client.receive()?;
        Ok(Greeted { client, is_local: matches!(endpoint, Endpoint::Socket(_)), greeting })
    }

    /// Also gives the server's OK.
    pub fn log_in(self, address: &Address, wishes: &Wishes) -> Result<(Client, Vec<u8>), Failure> {
        let Greeted { mut client, is_local, greeting } = self;
        let greeting: HandshakePacket = ParseBuf(&greeting).parse(())?;
        let (offered, mode) = (greeting.capabilities(), address.tls.mode);
        let encrypts = mode != TlsMode::Disable && offered.contains(CapabilityFlags::CLIENT_SSL);
        let mut capabilities = offered & (wishes.capabilities | FOR_THE_LOGIN);
        capabilities.set(CapabilityFlags::CLIENT_SSL, encrypts);
        let start = [
            &capabilities.bits().to_le_bytes()[..],
            &MAX_PACKET.to_le_bytes(),
            &[wishes.collation],
            &[0; 19],
            &wishes.extended.to_le_bytes(),
        ]
        .concat();
        if encrypts {
            client.send(&start)?;
            client.start_tls(address)?;
        } else if mode >= TlsMode::Require {
            return Err(Failure::Lost("the server does not support TLS".into()));
        }
        let plugin = match greeting.auth_plugin() {
            Some(AuthPlugin::CachingSha2Password) => AuthPlugin::CachingSha2Password,
            _ => AuthPlugin::MysqlNativePassword,
        };
        let mut nonce =
            [greeting.scramble_1_ref(), greeting.scramble_2_ref().unwrap_or_default()].concat();
        nonce.resize(NONCE_LENGTH, 0);
        let mut exchange =
            Exchange { client, address, nonce, encrypts, is_private: encrypts || is_local };
        let proof = exchange.proof(&plugin)?;
        let mut response =
            [&start, address.user.as_bytes(), &[0, proof.len() as u8], &proof].concat();
        for (capability, field) in [
            (CapabilityFlags::CLIENT_CONNECT_WITH_DB, [&wishes.database[..], &[0]]),
            (CapabilityFlags::CLIENT_PLUGIN_AUTH, [plugin.as_bytes(), &[0]]),
            (CapabilityFlags::CLIENT_CONNECT_ATTRS, [&wishes.attributes[..], &[]]),
        ] {
            if capabilities.contains(capability) {
                response.extend(field.concat());
            }
        }
        exchange.client.send(&response)?;
        exchange.finish()
    }
}

impl Client {
    fn start_tls(&mut self, address: &Address) -> Result<(), Failure> {
        let config = tls::client_config(&address.tls)?;
        let tunnel = tls::Tunnel::open(config, &address.host, self.packets.get_ref().twin()?)?;
        let unused = MySyncFramed::new(tunnel.twin()?);
        // Whatever was read ahead came in the clear, and must not pass for what comes through TLS.
        let (mut read_ahead, unsent, codec, _) =
            std::mem::replace(&mut self.packets, unused).destruct();
        read_ahead.clear();
        self.packets = MySyncFramed::construct(read_ahead, unsent, codec, Box::new(tunnel));
        Ok(())
    }
}

/// A login that is under way.
struct Exchange<'a> {
    client: Client,
    address: &'a Address,
    nonce: Vec<u8>,
    encrypts: bool,
    /// Whether nobody can listen in.
    is_private: bool,
}

impl Exchange<'_> {
    fn finish(mut self) -> Result<(Client, Vec<u8>), Failure> {
        loop {
            let packet = self.client.receive()?;
            let reply = match packet.as_slice() {
                [OK, ..] => return Ok((self.client, packet)),
                [MORE, HASH_SUFFICES] => continue,
                [MORE, SEND_PASSWORD] if self.is_private => self.password(),
                [MORE, SEND_PASSWORD] => self.encrypted_password(CACHING_SHA2_KEY)?,
                [SWITCH, _, ..] => {
                    let request: AuthSwitchRequest = ParseBuf(&packet).parse(())?;
                    self.nonce = request.plugin_data().to_vec();
                    self.nonce.resize(NONCE_LENGTH, 0);
                    self.proof(&request.auth_plugin())?
                }
                _ => return Err(super::garbled()),
            };
            self.client.send(&reply)?;
        }
    }

    /// A plug-in's first message.
    fn proof(&mut self, plugin: &AuthPlugin) -> Result<Vec<u8>, Failure> {
        let password = self.address.password.as_deref().unwrap_or_default().as_bytes();
        let refuse = |why: String| Err(Failure::Lost(why));
        match &*String::from_utf8_lossy(plugin.as_bytes()) {
            "mysql_native_password" => {
                Ok(scramble_native(&self.nonce, password).map_or(Vec::new(), Vec::from))
            }
            "caching_sha2_password" => {
                Ok(scramble_sha256(&self.nonce, password).map_or(Vec::new(), Vec::from))
            }
            "sha256_password" if self.encrypts || password.is_empty() => Ok(self.password()),
            "sha256_password" => self.encrypted_password(SHA256_KEY),
            "mysql_clear_password" if self.address.allows_cleartext => Ok(self.password()),
            "mysql_clear_password" => refuse(
                "the server asks for the password in clear, which takes enable-cleartext-plugin=1"
                    .into(),
            ),
            other => {
                refuse(format!("the account logs in with the plug-in {other}, which simdb lacks"))
            }
        }
    }

    fn password(&self) -> Vec<u8> {
        self.address.password.iter().flat_map(|password| password.bytes()).chain([0]).collect()
    }

    fn encrypted_password(&mut self, key_request: u8) -> Result<Vec<u8>, Failure> {
        let key = match &self.address.server_key {
            Some(path) => std::fs::read(path)
                .map_err(|why| Failure::Lost(format!("cannot read {}: {why}", path.display())))?,
            None => {
                self.client.send(&[key_request])?;
                self.client.receive()?.strip_prefix(&[MORE]).ok_or_else(super::garbled)?.to_vec()
            }
        };
        let salted = self.password().into_iter().zip(self.nonce.iter().cycle()).map(|(a, b)| a ^ b);
        encrypt(&salted.collect::<Vec<_>>(), &key).map_err(|problem| {
            let file = self.address.server_key.as_ref().map(|it| format!(" in {}", it.display()));
            Failure::Lost(format!("the server's RSA key{} {problem}", file.unwrap_or_default()))
        })
    }
}

/// `mysql_common` panics on a key that is malformed or too short, so it gets only one that was checked.
fn encrypt(message: &[u8], pem: &[u8]) -> Result<Vec<u8>, &'static str> {
    const MALFORMED: &str = "is not a whole RSA public key in PEM";
    let der = SubjectPublicKeyInfoDer::from_pem_slice(pem).map_err(|_| MALFORMED)?;
    let info = SubjectPublicKeyInfoRef::from_der(&der).map_err(|_| MALFORMED)?;
    let numbers = info.subject_public_key.raw_bytes();
    if !Vec::<UintRef>::from_der(numbers).is_ok_and(|numbers| numbers.len() == 2) {
        return Err(MALFORMED);
    }
    let (modulus, exponent) = parse_pub_key_pkcs1(numbers);
    let key = PublicKey::new(modulus, exponent);
    if message.len() + OAEP_OVERHEAD > key.num_octets() {
        return Err("is too short for this password; connect with TLS");
    }
    Ok(key.encrypt_block(message, Pkcs1OaepPadding::new(GetRandom)))
}

#[cfg(test)]
mod tests {
    use super::encrypt;

    const KEY: &str = "\
-----BEGIN PUBLIC KEY-----
MIGfMA0GCSqGSIb3DQEBAQUAA4GNADCBiQKBgQDmI6zv36W1DOzDliRzw4wNBhzz
TU/IcmHHd3/76J6LdhMq6MTEiHuYH+nO+6/OZRIQNWR7rZD89BNZDOniWwAPrgDd
4ViWb7ct+ONpnJ3hrxZh4KjoAhnA9P7P3SDiz2i52x+OU6F5aRcUTDd6fdRpSecV
MnFM77aJrgFxcqeU6wIDAQAB
-----END PUBLIC KEY-----";

    #[test]
    fn a_damaged_key_or_too_long_a_password_is_an_error() {
        assert_eq!(encrypt(&[1; 86], KEY.as_bytes()).unwrap().len(), 128);
        assert!(encrypt(&[1; 87], KEY.as_bytes()).unwrap_err().contains("too short"));
        let end = KEY.rfind('\n').unwrap();
        for cut in 0..end - 1 {
            for damaged in [KEY[..cut].to_owned(), format!("{}{}", &KEY[..cut], &KEY[end..])] {
                assert!(encrypt(b"pw", damaged.as_bytes()).is_err(), "{damaged}");
            }
        }
    }
}
