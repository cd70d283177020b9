//! A file's text, and the way back to bytes in the encoding that it had.

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

pub struct Encoded {
    encoding: &'static Encoding,
    mark: Vec<u8>,
    pub text: String,
}

impl Encoded {
    /// `None` unless the bytes are text that would be written back exactly as they are.
    pub fn read(bytes: &[u8]) -> Option<Self> {
        let guess = if std::str::from_utf8(bytes).is_ok() { UTF_8 } else { WINDOWS_1252 };
        let (encoding, mark) = Encoding::for_bom(bytes).unwrap_or((guess, 0));
        let text = encoding.decode_without_bom_handling(&bytes[mark..]).0.into_owned();
        let file = Self { encoding, mark: bytes[..mark].to_vec(), text };
        (!file.text.contains('\0') && file.bytes_of(&file.text)? == bytes).then_some(file)
    }

    /// `None` if the encoding lacks one of the characters.
    pub fn bytes_of(&self, text: &str) -> Option<Vec<u8>> {
        let body: Vec<u8> = if self.encoding == UTF_16LE {
            text.encode_utf16().flat_map(u16::to_le_bytes).collect()
        } else if self.encoding == UTF_16BE {
            text.encode_utf16().flat_map(u16::to_be_bytes).collect()
        } else {
            let (bytes, _, lossy) = self.encoding.encode(text);
            (!lossy).then_some(bytes)?.into_owned()
        };
        Some([self.mark.as_slice(), &body].concat())
    }
}
