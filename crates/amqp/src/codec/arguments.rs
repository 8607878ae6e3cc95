//! Reads and writes a method's arguments, with one function for each type in the specification.
//!
//! Bits that follow one another share an octet, lowest first. No method has more than eight.

use leveret::fields::{DecodeError, Decoder, Encode, TableView};

pub struct Reader<'a> {
    decoder: Decoder<'a>,
    octet: u8,
    /// Where the next bit is in `octet`, or zero if the last argument was no bit.
    mask: u8,
}

impl<'a> Reader<'a> {
    #[inline]
    pub fn new(arguments: &'a [u8]) -> Self {
        Self { decoder: Decoder::new(arguments), octet: 0, mask: 0 }
    }

    #[inline]
    pub fn bit(&mut self) -> Result<bool, DecodeError> {
        if self.mask == 0 {
            (self.octet, self.mask) = (self.decoder.u8()?, 1);
        }
        let bit = self.octet & self.mask != 0;
        self.mask <<= 1;
        Ok(bit)
    }

    #[inline]
    pub fn finish(&self) -> Result<(), DecodeError> {
        self.decoder.finish()
    }
}

pub struct Writer<'a> {
    output: &'a mut Vec<u8>,
    /// Where the next bit goes in the last octet, or zero if the last argument was no bit.
    mask: u8,
}

impl<'a> Writer<'a> {
    #[inline]
    pub fn new(output: &'a mut Vec<u8>) -> Self {
        Self { output, mask: 0 }
    }

    #[inline]
    pub fn bit(&mut self, value: bool) {
        if self.mask == 0 {
            self.output.put_u8(0);
            self.mask = 1;
        }
        if value && let Some(octet) = self.output.last_mut() {
            *octet |= self.mask;
        }
        self.mask <<= 1;
    }
}

macro_rules! whole_octet_types {
    ($($name:ident: $type:ty = $read:ident, $write:ident;)*) => {
        impl<'a> Reader<'a> {$(
            #[inline]
            pub fn $name(&mut self) -> Result<$type, DecodeError> {
                self.mask = 0;
                self.decoder.$read()
            }
        )*}

        impl<'a> Writer<'_> {$(
            #[inline]
            pub fn $name(&mut self, value: $type) {
                self.mask = 0;
                self.output.$write(value);
            }
        )*}
    };
}

whole_octet_types! {
    octet: u8 = u8, put_u8;
    short: u16 = u16, put_u16;
    long: u32 = u32, put_u32;
    long_long: u64 = u64, put_u64;
    short_string: &'a [u8] = short_string, put_short_string;
    long_string: &'a [u8] = long_string, put_long_string;
    table: TableView<'a> = table, put_table;
}
