//! Writes a file's edited text back in the encoding that the file had.

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};

use crate::config::{decode_text, encoding_of};

pub struct EncodedText {
    encoding: &'static Encoding,
    byte_order_mark: Vec<u8>,
    pub text: String,
}

impl EncodedText {
    /// `None` unless the bytes are text that would be written back exactly as they are.
    pub fn read(bytes: &[u8]) -> Option<Self> {
        let (encoding, mark_length) = encoding_of(bytes);
        let byte_order_mark = bytes[..mark_length].to_vec();
        let file = Self { encoding, byte_order_mark, text: decode_text(bytes)? };
        (file.bytes_of(&file.text)? == bytes).then_some(file)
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
        Some([self.byte_order_mark.as_slice(), &body].concat())
    }
}
