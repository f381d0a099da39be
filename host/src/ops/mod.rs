//! The public operations, one file per family: signature, validation and output shape.
