const express = require('express');
const { rateLimit } = require('weirgate/express');

module.exports = (options) =>
  express()
    .use(rateLimit(options))
    .get('/', (request, response) => response.json(request.rateLimit.remaining));
