// Named ids make the bundle the same in whichever folder it is built.
module.exports = { optimization: { moduleIds: "named", chunkIds: "named" } };
