"""What the live view shows, read from journals. labextension/src/view/protocol.ts has the types."""
