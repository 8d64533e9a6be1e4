# weirgate test policy.yaml cases.yaml
cases:
  - name: the sixth wrong password waits for a minute
    steps:
      - request: POST /login
        repeat: 6
        upstream: { status: 401 }
        expect: { admitted: 5, status: 429, limit: login, retryAfter: 60s }
      - request: POST /login
        at: 60s
        expect: { status: 200 }

  - name: logins that succeed are not counted
    steps:
      - request: POST /login
        repeat: 20
        expect: { status: 200 }

  - name: a pro tenant's burst is larger, and then it is queued
    steps:
      - request: GET /api/orders
        as: { tenant: tiny }
        repeat: 60
        expect: { admitted: 10 }
      - request: GET /api/orders
        as: { tenant: acme, plan: pro }
        repeat: 60
        expect: { admitted: 60, wait: 1s, headers: { X-RateLimit-Limit: 50 } }

  - name: a tenant has two exports at a time
    steps:
      - request: POST /exports
        as: { tenant: acme }
        repeat: 3
        upstream: { takes: 30s }
        expect: { admitted: 2, limit: exports }
      - request: POST /exports
        as: { tenant: acme }
        at: 30s
        expect: { status: 200 }

  - name: a call to a model costs what it used
    steps:
      - request: POST /v1/chat/completions
        as: { tenant: acme }
        body: { model: gpt-4o, max_tokens: 500, messages: [{ role: user, content: Hello }] }
        upstream:
          body: { usage: { prompt_tokens: 10, completion_tokens: 90, total_tokens: 100 } }
      - request: GET /quota
        as: { tenant: acme }
        expect:
          body: { limits: { tokens: { remaining: 9900 } } }
