// A page's own worker, for browser.test.js. It runs the samples that it is sent.

import { connect } from "../dist/browser/index.js";

self.onmessage = ({ data: [address, samples] }) =>
  connect(address)
    .then((remote) => remote.run(samples))
    .then(postMessage, (fault) => postMessage(fault.message));
