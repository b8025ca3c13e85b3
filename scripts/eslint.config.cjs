const { recommended } = require("@eslint/js").configs;

// tsc knows the browser's names, and reports any that is undefined.
module.exports = [recommended, { rules: { "no-undef": "off", eqeqeq: "error", "prefer-const": "error" } }];
