# `npm run schema` writes this file from src/admin/api/routes.ts.

openapi: 3.1.0
info:
  title: Weirgate admin API
  version: "1"
  license: { name: MIT, identifier: MIT }
servers: [{ url: http://127.0.0.1:9090 }]
security: [{ token: [] }, {}]
paths:
  /healthz:
    get:
      operationId: health
      summary: Whether the process runs
      security: []
      responses:
        "200":
          description: Done.
          content: { text/plain: { schema: { type: string } } }
        default: { $ref: "#/components/responses/Error" }
  /readyz:
    get:
      operationId: readiness
      summary: Whether it takes traffic
      security: []
      responses:
        "200":
          description: Done.
          content: { text/plain: { schema: { type: string } } }
        default: { $ref: "#/components/responses/Error" }
  /metrics:
    get:
      operationId: metrics
      summary: Prometheus metrics
      security: []
      responses:
        "200":
          description: Done.
          content: { text/plain: { schema: { type: string } } }
        default: { $ref: "#/components/responses/Error" }
  /api/status:
    get:
      operationId: getStatus
      summary: The limits, and this node's totals
      description: It needs at least the role `viewer`.
      responses:
        "200":
          description: Done.
          content: { application/json: { schema: { $ref: "#/components/schemas/Status" } } }
        default: { $ref: "#/components/responses/Error" }
  /api/top:
    get:
      operationId: getTop
      summary: The fleet's most refused and heaviest keys
      description: It needs at least the role `viewer`.
      parameters:
        - name: limit
          in: query
          description: The name of one limit.
          schema: { type: string }
        - name: count
          in: query
          description: The most to give.
          schema: { type: integer, minimum: 1, maximum: 100, default: 10 }
        - name: distinct
          in: query
          description: One entry for each key, however many limits it is under.
          schema: { type: boolean, default: false }
      responses:
        "200":
          description: Done.
          content: { application/json: { schema: { $ref: "#/components/schemas/Top" } } }
        default: { $ref: "#/components/responses/Error" }
  /api/keys/lookup:
    post:
      operationId: lookUpKey
      summary: A key's balances
      description: It needs at least the role `viewer`.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                key: { type: string }
                plan: { type: [string, "null"] }
                limit: { type: [string, "null"] }
              required: [key]
              additionalProperties: false
      responses:
        "200":
          description: Done.
          content:
            application/json: { schema: { $ref: "#/components/schemas/Balances" } }
        default: { $ref: "#/components/responses/Error" }
  /api/keys/reset:
    post:
      operationId: resetKey
      summary: Forget a key's usage, and lift its ban
      description: It needs at least the role `support`.
      parameters: [{ $ref: "#/components/parameters/once" }]
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                key: { type: string }
                plan: { type: [string, "null"] }
                limit: { type: string }
              required: [key, limit]
              additionalProperties: false
      responses:
        "200":
          description: Done.
          content:
            application/json: { schema: { $ref: "#/components/schemas/Balances" } }
        default: { $ref: "#/components/responses/Error" }
  /api/keys/top-up:
    post:
      operationId: topUpKey
      summary: Give back some of what a key has used
      description: It needs at least the role `support`.
      parameters: [{ $ref: "#/components/parameters/once" }]
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                key: { type: string }
                plan: { type: [string, "null"] }
                limit: { type: string }
                tokens:
                  anyOf:
                    - { type: integer, minimum: 1, maximum: 1000000000000 }
                    - { type: string, maxLength: 100 }
                  description: For a limit in money, an amount such as `$20`.
              required: [key, limit, tokens]
              additionalProperties: false
      responses:
        "200":
          description: Done.
          content:
            application/json: { schema: { $ref: "#/components/schemas/Balances" } }
        default: { $ref: "#/components/responses/Error" }
  /api/tenants:
    get:
      operationId: listTenants
      summary: List tenants by name
      description: It needs at least the role `viewer`.
      parameters:
        - name: search
          in: query
          description: Text to find, in any letter case.
          schema: { type: string }
        - name: order
          in: query
          description: By character codes, Zeta comes before acme. By the alphabet, it comes after.
          schema: { type: string, enum: [codes, alphabet], default: codes }
        - name: after
          in: query
          description: The `next` of the page before.
          schema: { type: string }
        - name: limit
          in: query
          description: The most to give.
          schema: { type: integer, minimum: 1, maximum: 1000, default: 100 }
      responses:
        "200":
          description: Done.
          content:
            application/json: { schema: { $ref: "#/components/schemas/Tenants" } }
        default: { $ref: "#/components/responses/Error" }
  /api/tenants/{name}:
    get:
      operationId: getTenant
      summary: Get a tenant
      description: It needs at least the role `viewer`.
      parameters:
        - { name: name, in: path, required: true, schema: { type: string } }
      responses:
        "200":
          description: Done.
          content: { application/json: { schema: { $ref: "#/components/schemas/Tenant" } } }
        default: { $ref: "#/components/responses/Error" }
    put:
      operationId: putTenant
      summary: Add or replace a tenant
      description: It needs at least the role `admin`.
      parameters:
        - { name: name, in: path, required: true, schema: { type: string } }
        - { $ref: "#/components/parameters/once" }
        - { $ref: "#/components/parameters/onlyIfNew" }
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                plan: { type: [string, "null"], maxLength: 64 }
                limits:
                  description: Numbers by the name of the limit, on top of the plan's.
                  type: [object, "null"]
                  propertyNames: { type: string, minLength: 1, maxLength: 64 }
                  additionalProperties:
                    anyOf:
                      - type: object
                        properties:
                          rate:
                            description: A count and a period, such as 100/min, 5/10s or $500/month.
                            type: string
                          burst:
                            description: "A bucket's capacity. Default: the rate's count."
                            anyOf:
                              - { type: integer, minimum: 1 }
                              - type: string
                                pattern: "[$€£₹A-Za-z].*[0-9]|[0-9].*[$€£₹A-Za-z]"
                                examples: [$20]
                          queue:
                            description: How many tokens' worth of requests may wait.
                            anyOf:
                              - { type: integer, minimum: 0 }
                              - type: string
                                pattern: "[$€£₹A-Za-z].*[0-9]|[0-9].*[$€£₹A-Za-z]"
                                examples: [$20]
                          max:
                            description: The most requests in flight. A fair queue's default is auto.
                            anyOf: [{ type: integer, minimum: 0 }, { enum: [auto] }]
                          overage:
                            description: "What follows a spent count: further tokens or money, unlimited, or credits."
                            anyOf:
                              - { type: integer, minimum: 0 }
                              - { enum: [unlimited, credits] }
                              - type: string
                                pattern: "[$€£₹A-Za-z].*[0-9]|[0-9].*[$€£₹A-Za-z]"
                                examples: [$20]
                          weight:
                            description: "A key's share in a fair queue. Default: 1."
                            type: number
                            minimum: 0.01
                        additionalProperties: false
                      - { type: string, enum: [unlimited] }
                until: { description: When `limits` lapse., type: [string, "null"] }
                billingAnchor:
                  description: A time at which one of its months or years begins.
                  type: [string, "null"]
                next:
                  description: A change of plan that comes by itself.
                  type: [object, "null"]
                  properties:
                    plan:
                      anyOf: [{ type: string, maxLength: 64 }, { type: "null" }]
                      description: Null is for no plan.
                    at: { type: string }
                  required: [plan, at]
                  additionalProperties: false
                metadata:
                  description: Up to 4 KiB of your own, for usage reports and events.
                  type: [object, "null"]
              additionalProperties: false
      responses:
        "200":
          description: Done.
          content: { application/json: { schema: { $ref: "#/components/schemas/Tenant" } } }
        default: { $ref: "#/components/responses/Error" }
    patch:
      operationId: patchTenant
      summary: Change only what the body names
      description: It needs at least the role `admin`.
      parameters:
        - { name: name, in: path, required: true, schema: { type: string } }
        - { $ref: "#/components/parameters/once" }
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                plan: { type: [string, "null"] }
                limits: { type: [object, "null"] }
                until: { type: [string, "null"] }
                billingAnchor: { type: [string, "null"] }
                next: { type: [object, "null"] }
                metadata: { type: [object, "null"] }
              additionalProperties: false
              description: A JSON merge patch of the fields of `PUT`. Null removes a field.
      responses:
        "200":
          description: Done.
          content: { application/json: { schema: { $ref: "#/components/schemas/Tenant" } } }
        default: { $ref: "#/components/responses/Error" }
    delete:
      operationId: deleteTenant
      summary: Remove a tenant that has no consumers
      description: It needs at least the role `admin`.
      parameters:
        - { name: name, in: path, required: true, schema: { type: string } }
        - { $ref: "#/components/parameters/once" }
      responses:
        "204": { description: Done. }
        default: { $ref: "#/components/responses/Error" }
  /api/tenants/{name}/balances:
    get:
      operationId: getTenantBalances
      summary: Its balances, and any other that refuses one of its consumers
      description: It needs at least the role `viewer`.
      parameters:
        - { name: name, in: path, required: true, schema: { type: string } }
      responses:
        "200":
          description: Done.
          content:
            application/json: { schema: { $ref: "#/components/schemas/Balances" } }
        default: { $ref: "#/components/responses/Error" }
  /api/tenants/{name}/credits:
    get:
      operationId: getTenantCredits
      summary: Its credits, and the ledger of their grants
      description: It needs at least the role `viewer`.
      parameters:
        - { name: name, in: path, required: true, schema: { type: string } }
        - name: after
          in: query
          description: The `next` of the page before.
          schema: { type: integer, minimum: 0 }
        - name: limit
          in: query
          description: The most to give.
          schema: { type: integer, minimum: 1, maximum: 1000, default: 100 }
      responses:
        "200":
          description: Done.
          content:
            application/json: { schema: { $ref: "#/components/schemas/Credits" } }
        default: { $ref: "#/components/responses/Error" }
    post:
      operationId: grantTenantCredits
      summary: Add credits, or take some away
      description: It needs at least the role `admin`.
      parameters:
        - { name: name, in: path, required: true, schema: { type: string } }
        - { $ref: "#/components/parameters/once" }
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                limit:
                  description: The name of the limit that spends them.
                  type: string
                amount:
                  description: Tokens, or money such as `$20`. Negative to take credits away.
                  anyOf:
                    - { type: integer }
                    - type: string
                      pattern: "[$€£₹A-Za-z].*[0-9]|[0-9].*[$€£₹A-Za-z]"
                      examples: [$20]
                reason: { type: [string, "null"], pattern: "^[^\\0\\p{Cs}]{0,500}$" }
              required: [limit, amount]
              additionalProperties: false
      responses:
        "201":
          description: Done.
          content:
            application/json: { schema: { $ref: "#/components/schemas/Granted" } }
        default: { $ref: "#/components/responses/Error" }
  /api/consumers:
    get:
      operationId: listConsumers
      summary: List consumers by name
      description: It needs at least the role `viewer`.
      parameters:
        - name: search
          in: query
          description: Text to find, in any letter case.
          schema: { type: string }
        - name: order
          in: query
          description: By character codes, Zeta comes before acme. By the alphabet, it comes after.
          schema: { type: string, enum: [codes, alphabet], default: codes }
        - name: after
          in: query
          description: The `next` of the page before.
          schema: { type: string }
        - name: limit
          in: query
          description: The most to give.
          schema: { type: integer, minimum: 1, maximum: 1000, default: 100 }
        - name: tenant
          in: query
          description: Only those of this tenant.
          schema: { type: string, maxLength: 64 }
      responses:
        "200":
          description: Done.
          content:
            application/json: { schema: { $ref: "#/components/schemas/Consumers" } }
        default: { $ref: "#/components/responses/Error" }
  /api/consumers/{name}:
    get:
      operationId: getConsumer
      summary: Get a consumer
      description: It needs at least the role `viewer`.
      parameters:
        - { name: name, in: path, required: true, schema: { type: string } }
      responses:
        "200":
          description: Done.
          content:
            application/json: { schema: { $ref: "#/components/schemas/Consumer" } }
        default: { $ref: "#/components/responses/Error" }
    put:
      operationId: putConsumer
      summary: Add or replace a consumer
      description: It needs at least the role `admin`.
      parameters:
        - { name: name, in: path, required: true, schema: { type: string } }
        - { $ref: "#/components/parameters/once" }
        - { $ref: "#/components/parameters/onlyIfNew" }
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                tenant: { type: [string, "null"], maxLength: 64 }
                plan: { type: [string, "null"], maxLength: 64 }
                limits:
                  description: Numbers by the name of the limit, on top of the plan's.
                  type: [object, "null"]
                  propertyNames: { type: string, minLength: 1, maxLength: 64 }
                  additionalProperties:
                    anyOf:
                      - type: object
                        properties:
                          rate:
                            description: A count and a period, such as 100/min, 5/10s or $500/month.
                            type: string
                          burst:
                            description: "A bucket's capacity. Default: the rate's count."
                            anyOf:
                              - { type: integer, minimum: 1 }
                              - type: string
                                pattern: "[$€£₹A-Za-z].*[0-9]|[0-9].*[$€£₹A-Za-z]"
                                examples: [$20]
                          queue:
                            description: How many tokens' worth of requests may wait.
                            anyOf:
                              - { type: integer, minimum: 0 }
                              - type: string
                                pattern: "[$€£₹A-Za-z].*[0-9]|[0-9].*[$€£₹A-Za-z]"
                                examples: [$20]
                          max:
                            description: The most requests in flight. A fair queue's default is auto.
                            anyOf: [{ type: integer, minimum: 0 }, { enum: [auto] }]
                          overage:
                            description: "What follows a spent count: further tokens or money, unlimited, or credits."
                            anyOf:
                              - { type: integer, minimum: 0 }
                              - { enum: [unlimited, credits] }
                              - type: string
                                pattern: "[$€£₹A-Za-z].*[0-9]|[0-9].*[$€£₹A-Za-z]"
                                examples: [$20]
                          weight:
                            description: "A key's share in a fair queue. Default: 1."
                            type: number
                            minimum: 0.01
                        additionalProperties: false
                      - { type: string, enum: [unlimited] }
                until: { description: When `limits` lapse., type: [string, "null"] }
                billingAnchor:
                  description: A time at which one of its months or years begins.
                  type: [string, "null"]
                next:
                  description: A change of plan that comes by itself.
                  type: [object, "null"]
                  properties:
                    plan:
                      anyOf: [{ type: string, maxLength: 64 }, { type: "null" }]
                      description: Null is for no plan.
                    at: { type: string }
                  required: [plan, at]
                  additionalProperties: false
                metadata:
                  description: Up to 4 KiB of your own, for usage reports and events.
                  type: [object, "null"]
              additionalProperties: false
      responses:
        "200":
          description: Done.
          content:
            application/json: { schema: { $ref: "#/components/schemas/Consumer" } }
        default: { $ref: "#/components/responses/Error" }
    patch:
      operationId: patchConsumer
      summary: Change only what the body names
      description: It needs at least the role `admin`.
      parameters:
        - { name: name, in: path, required: true, schema: { type: string } }
        - { $ref: "#/components/parameters/once" }
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                tenant: { type: [string, "null"] }
                plan: { type: [string, "null"] }
                limits: { type: [object, "null"] }
                until: { type: [string, "null"] }
                billingAnchor: { type: [string, "null"] }
                next: { type: [object, "null"] }
                metadata: { type: [object, "null"] }
              additionalProperties: false
              description: A JSON merge patch of the fields of `PUT`. Null removes a field.
      responses:
        "200":
          description: Done.
          content:
            application/json: { schema: { $ref: "#/components/schemas/Consumer" } }
        default: { $ref: "#/components/responses/Error" }
    delete:
      operationId: deleteConsumer
      summary: Remove a consumer and its keys
      description: It needs at least the role `admin`.
      parameters:
        - { name: name, in: path, required: true, schema: { type: string } }
        - { $ref: "#/components/parameters/once" }
      responses:
        "204": { description: Done. }
        default: { $ref: "#/components/responses/Error" }
  /api/consumers/{name}/balances:
    get:
      operationId: getConsumerBalances
      summary: Its balances and its tenant's, and any other that refuses it
      description: It needs at least the role `viewer`.
      parameters:
        - { name: name, in: path, required: true, schema: { type: string } }
      responses:
        "200":
          description: Done.
          content:
            application/json: { schema: { $ref: "#/components/schemas/Balances" } }
        default: { $ref: "#/components/responses/Error" }
  /api/consumers/{name}/credits:
    get:
      operationId: getConsumerCredits
      summary: Its credits, and the ledger of their grants
      description: It needs at least the role `viewer`.
      parameters:
        - { name: name, in: path, required: true, schema: { type: string } }
        - name: after
          in: query
          description: The `next` of the page before.
          schema: { type: integer, minimum: 0 }
        - name: limit
          in: query
          description: The most to give.
          schema: { type: integer, minimum: 1, maximum: 1000, default: 100 }
      responses:
        "200":
          description: Done.
          content:
            application/json: { schema: { $ref: "#/components/schemas/Credits" } }
        default: { $ref: "#/components/responses/Error" }
    post:
      operationId: grantConsumerCredits
      summary: Add credits, or take some away
      description: It needs at least the role `admin`.
      parameters:
        - { name: name, in: path, required: true, schema: { type: string } }
        - { $ref: "#/components/parameters/once" }
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                limit:
                  description: The name of the limit that spends them.
                  type: string
                amount:
                  description: Tokens, or money such as `$20`. Negative to take credits away.
                  anyOf:
                    - { type: integer }
                    - type: string
                      pattern: "[$€£₹A-Za-z].*[0-9]|[0-9].*[$€£₹A-Za-z]"
                      examples: [$20]
                reason: { type: [string, "null"], pattern: "^[^\\0\\p{Cs}]{0,500}$" }
              required: [limit, amount]
              additionalProperties: false
      responses:
        "201":
          description: Done.
          content:
            application/json: { schema: { $ref: "#/components/schemas/Granted" } }
        default: { $ref: "#/components/responses/Error" }
  /api/consumers/{name}/keys:
    post:
      operationId: addKey
      summary: Issue a key, or add the hash of one
      description: It needs at least the role `admin`.
      parameters:
        - { name: name, in: path, required: true, schema: { type: string } }
        - { $ref: "#/components/parameters/once" }
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                hash:
                  description: "`sha256:` and 64 hex digits."
                  type: [string, "null"]
                expiresAt: { type: [string, "null"] }
              additionalProperties: false
      responses:
        "201":
          description: Done.
          content:
            application/json: { schema: { $ref: "#/components/schemas/IssuedKey" } }
        default: { $ref: "#/components/responses/Error" }
  /api/consumers/{name}/keys/{id}:
    patch:
      operationId: pauseKey
      summary: Pause a key, or resume it
      description: It needs at least the role `admin`.
      parameters:
        - { name: name, in: path, required: true, schema: { type: string } }
        - { name: id, in: path, required: true, schema: { type: string } }
        - { $ref: "#/components/parameters/once" }
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties: { paused: { type: boolean } }
              required: [paused]
              additionalProperties: false
      responses:
        "200":
          description: Done.
          content: { application/json: { schema: { $ref: "#/components/schemas/ApiKey" } } }
        default: { $ref: "#/components/responses/Error" }
    delete:
      operationId: revokeKey
      summary: Revoke a key
      description: It needs at least the role `admin`.
      parameters:
        - { name: name, in: path, required: true, schema: { type: string } }
        - { name: id, in: path, required: true, schema: { type: string } }
        - { $ref: "#/components/parameters/once" }
      responses:
        "204": { description: Done. }
        default: { $ref: "#/components/responses/Error" }
  /api/bans:
    get:
      operationId: listBans
      summary: List the bans in force
      description: It needs at least the role `viewer`.
      parameters:
        - name: search
          in: query
          description: Text to find, in any letter case.
          schema: { type: string }
        - name: order
          in: query
          description: By character codes, Zeta comes before acme. By the alphabet, it comes after.
          schema: { type: string, enum: [codes, alphabet], default: codes }
        - name: after
          in: query
          description: The `next` of the page before.
          schema: { type: string }
        - name: limit
          in: query
          description: The most to give.
          schema: { type: integer, minimum: 1, maximum: 1000, default: 100 }
      responses:
        "200":
          description: Done.
          content: { application/json: { schema: { $ref: "#/components/schemas/Bans" } } }
        default: { $ref: "#/components/responses/Error" }
    post:
      operationId: addBan
      summary: Ban an address, a consumer or a tenant. Only an admin may ban a range
      description: It needs at least the role `support`.
      parameters: [{ $ref: "#/components/parameters/once" }]
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                ip: { description: An address or a range., type: [string, "null"] }
                consumer: { type: [string, "null"], maxLength: 64 }
                tenant: { type: [string, "null"], maxLength: 64 }
                for: { description: "A duration, such as `1h`.", type: string }
                reason: { type: [string, "null"], maxLength: 500 }
              required: [for]
              additionalProperties: false
      responses:
        "201":
          description: Done.
          content: { application/json: { schema: { $ref: "#/components/schemas/Ban" } } }
        default: { $ref: "#/components/responses/Error" }
  /api/bans/{id}:
    delete:
      operationId: deleteBan
      summary: Lift a ban. Only an admin may lift that of a range
      description: It needs at least the role `support`.
      parameters:
        - { name: id, in: path, required: true, schema: { type: string } }
        - { $ref: "#/components/parameters/once" }
      responses:
        "204": { description: Done. }
        default: { $ref: "#/components/responses/Error" }
  /api/usage:
    get:
      operationId: getUsage
      summary: Usage by UTC day, or by billing period
      description: It needs at least the role `viewer`.
      parameters:
        - name: by
          in: query
          description: What has a row.
          schema: { type: string, enum: [tenant, consumer], default: tenant }
        - name: period
          in: query
          description: "In place of days, a row for each tenant's own billing period: `current`, `previous`, or the one that holds a time."
          schema: { type: string }
        - name: from
          in: query
          description: "The first day. Default: the first of the month of `to`."
          schema: { type: string, format: date }
        - name: to
          in: query
          description: "The last day. Default: today."
          schema: { type: string, format: date }
        - name: tenant
          in: query
          description: Only this one.
          schema: { type: string }
        - name: consumer
          in: query
          description: Only this one.
          schema: { type: string }
        - name: search
          in: query
          description: Only the rows whose name under `by` has this text, in any letter case.
          schema: { type: string }
        - name: format
          in: query
          description: The form of the answer.
          schema: { type: string, enum: [json, csv], default: json }
        - name: limit
          in: query
          description: "The rows in a page. Default: all of them."
          schema: { type: integer, minimum: 1, maximum: 100000 }
        - name: after
          in: query
          description: The `next` of the page before.
          schema: { type: string }
      responses:
        "200":
          description: Done.
          content:
            application/json: { schema: { $ref: "#/components/schemas/Usage" } }
            text/csv: { schema: { type: string } }
        default: { $ref: "#/components/responses/Error" }
  /api/audit:
    get:
      operationId: listAudit
      summary: The changes that were made
      description: It needs at least the role `viewer`.
      parameters:
        - name: after
          in: query
          description: The `next` of the page before.
          schema: { type: integer, minimum: 0 }
        - name: limit
          in: query
          description: The most to give.
          schema: { type: integer, minimum: 1, maximum: 1000, default: 100 }
        - name: tenant
          in: query
          description: Only the changes that name this one.
          schema: { type: string, maxLength: 64 }
        - name: consumer
          in: query
          description: Only the changes that name this one.
          schema: { type: string, maxLength: 64 }
        - name: order
          in: query
          description: Which come first.
          schema: { type: string, enum: [oldest, newest], default: oldest }
      responses:
        "200":
          description: Done.
          content: { application/json: { schema: { $ref: "#/components/schemas/Audit" } } }
        default: { $ref: "#/components/responses/Error" }
  /api/events:
    get:
      operationId: listEvents
      summary: What has happened to customers, the oldest first
      description: It needs at least the role `viewer`.
      parameters:
        - name: after
          in: query
          description: The `next` of the page before.
          schema: { type: integer, minimum: 0 }
        - name: limit
          in: query
          description: The most to give.
          schema: { type: integer, minimum: 1, maximum: 1000, default: 100 }
      responses:
        "200":
          description: Done.
          content: { application/json: { schema: { $ref: "#/components/schemas/Events" } } }
        default: { $ref: "#/components/responses/Error" }
  /api/deliveries:
    get:
      operationId: listDeliveries
      summary: The events that a webhook has failed to take so far, the oldest first
      description: It needs at least the role `viewer`.
      parameters:
        - name: limit
          in: query
          description: The most to give.
          schema: { type: integer, minimum: 1, maximum: 1000, default: 100 }
      responses:
        "200":
          description: Done.
          content:
            application/json: { schema: { $ref: "#/components/schemas/Deliveries" } }
        default: { $ref: "#/components/responses/Error" }
  /api/deliveries/retry:
    post:
      operationId: retryDeliveries
      summary: Try those again now. Any for a webhook that is gone go to those of the policy
      description: It needs at least the role `admin`.
      responses:
        "200":
          description: Done.
          content:
            application/json: { schema: { $ref: "#/components/schemas/Retried" } }
        default: { $ref: "#/components/responses/Error" }
  /api/refusals:
    get:
      operationId: listRefusals
      summary: The fleet's recent refusals, the latest first
      description: It needs at least the role `viewer`.
      parameters:
        - name: requestId
          in: query
          description: Only this request.
          schema: { type: string }
        - name: key
          in: query
          description: An address, a consumer, a tenant, or a key of a limit.
          schema: { type: string }
        - name: limit
          in: query
          description: The most to give.
          schema: { type: integer, minimum: 1, maximum: 1000, default: 100 }
      responses:
        "200":
          description: Done.
          content:
            application/json: { schema: { $ref: "#/components/schemas/Refusals" } }
        default: { $ref: "#/components/responses/Error" }
  /api/refusals/search:
    post:
      operationId: searchRefusals
      summary: The latest 100 that match. It is a POST so that no API key is ever in a URL
      description: It needs at least the role `viewer`.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                caller:
                  description: An address, an API key, or part of a name or of a key.
                  type: [string, "null"]
                requestId: { type: [string, "null"] }
              additionalProperties: false
      responses:
        "200":
          description: Done.
          content:
            application/json: { schema: { $ref: "#/components/schemas/Refusals" } }
        default: { $ref: "#/components/responses/Error" }
  /api/nodes:
    get:
      operationId: listNodes
      summary: The fleet's serving processes
      description: It needs at least the role `viewer`.
      responses:
        "200":
          description: Done.
          content: { application/json: { schema: { $ref: "#/components/schemas/Nodes" } } }
        default: { $ref: "#/components/responses/Error" }
  /api/export:
    get:
      operationId: export
      summary: Customers, the hashes of their keys, bans and usage as one file
      description: It needs at least the role `admin`.
      responses:
        "200":
          description: Done.
          content: { application/x-ndjson: { schema: { type: string } } }
        default: { $ref: "#/components/responses/Error" }
  /api/import:
    post:
      operationId: import
      summary: Merge a file from `/api/export`
      description: It needs at least the role `admin`.
      requestBody: { content: { application/x-ndjson: { schema: { type: string } } } }
      responses:
        "200":
          description: Done.
          content:
            application/json: { schema: { $ref: "#/components/schemas/Imported" } }
        default: { $ref: "#/components/responses/Error" }
components:
  securitySchemes:
    token:
      type: http
      scheme: bearer
      description: One of `admin.token`. Without any, only loopback is served.
  parameters:
    once:
      name: Idempotency-Key
      in: header
      description: A change that is sent again with this within a day happens once.
      schema: { type: string }
    onlyIfNew:
      name: If-None-Match
      in: header
      description: With this, a name that is taken gets a 412, and nothing changes.
      schema: { const: "*" }
  responses:
    Error:
      description: Nothing was changed, unless the message says otherwise.
      content: { application/json: { schema: { $ref: "#/components/schemas/Error" } } }
  schemas:
    Error:
      type: object
      properties:
        error:
          type: object
          properties:
            code: { type: string }
            message:
              type: string
              description: For a bad field, it starts with the name of that.
          required: [code, message]
          additionalProperties: false
      required: [error]
      additionalProperties: false
    Balance:
      type: object
      properties:
        limit: { type: string }
        key: { type: string }
        plan: { type: [string, "null"] }
        planSeenAt:
          description: For a plan that tokens name, when it was last seen.
          type: number
        planIsUnknown: { type: boolean }
        hasOwnNumbers:
          description: Set where a customer's own numbers outrank the plan's.
          type: boolean
        algorithm: { type: string }
        shadow: { type: boolean }
        startsEmpty: { type: boolean }
        slots:
          type: boolean
          description: Whether it counts requests in flight, which no reset or top-up changes.
        unlimited: { type: boolean }
        currency:
          description: Set for a limit in money. Its figures are then in units of this, such as 1.5 for $1.50.
          type: string
        capacity:
          description: Null when unlimited, as is `remaining`.
          type: [number, "null"]
        remaining: { type: [number, "null"] }
        resetMs: { type: number }
        debt: { type: number }
        overage:
          description: The tokens that went beyond the count in this period.
          type: number
        credits:
          description: The credits that are left, where those follow the count.
          type: number
        refuses:
          type: boolean
          description: Whether it has no room for a request of the limit's usual cost.
        bannedUntil:
          description: In epoch milliseconds, while its limit has banned it.
          type: number
      required:
        - limit
        - key
        - plan
        - algorithm
        - shadow
        - startsEmpty
        - slots
        - unlimited
        - capacity
        - remaining
        - resetMs
        - debt
        - refuses
      additionalProperties: false
    Balances:
      type: object
      properties:
        scope:
          type: string
          enum: [fleet, node]
          description: "`node` on the memory store, and while Redis is away."
        degraded: { type: boolean }
        balances: { type: array, items: { $ref: "#/components/schemas/Balance" } }
        change: { $ref: "#/components/schemas/Change" }
        unused:
          description: For a look-up, whether nothing is spent under the key.
          type: boolean
        similar:
          description: The names that are close to an unused key.
          type: array
          items: { type: string }
        callerBannedUntil:
          description: When a ban from `/api/bans` on this caller ends.
          type: number
      required: [scope, degraded, balances]
      additionalProperties: false
    Change:
      type: object
      properties:
        currency:
          description: Set for a limit in money. Its figures are then in units of this, such as 1.5 for $1.50.
          type: string
        before: { type: number }
        after: { type: number }
        given:
          description: How many of a top-up's tokens there was room for.
          type: number
        repeated:
          description: Set if an earlier request with this Idempotency-Key made it.
          type: boolean
      required: [before, after]
      additionalProperties: false
      description: What a reset or a top-up did. A balance in debt is negative.
    LimitStatus:
      type: object
      properties:
        name: { type: string }
        algorithm: { type: string }
        summary: { type: string }
        currency:
          description: Set for a limit in money. Its figures are then in units of this, such as 1.5 for $1.50.
          type: string
        by: { type: array, items: { type: string } }
        fingerprints:
          type: array
          items: { type: string }
          description: Those of `by` whose values are kept only as fingerprints.
        shadow: { type: boolean }
        plans: { type: array, items: { type: string } }
        takesCredits:
          type: boolean
          description: Whether credits follow its count, under any plan.
        allowed: { type: integer }
        refused: { type: integer }
        enforced:
          type: integer
          description: "`refused` is this or `wouldRefuse`, as `shadow` now stands."
        wouldRefuse: { type: integer }
        fill:
          type: array
          items: { type: integer }
          description: "Decisions by what they left: nothing, up to 10%, and so on."
        globalFill: { type: [number, "null"] }
      required:
        - name
        - algorithm
        - summary
        - by
        - fingerprints
        - shadow
        - plans
        - takesCredits
        - allowed
        - refused
        - enforced
        - wouldRefuse
        - fill
        - globalFill
      additionalProperties: false
    QueueStatus:
      type: object
      properties:
        limit: { type: string }
        upstream: { type: string }
        phase: { type: string, enum: [fixed, open, ramp, hold] }
        seats: { type: number }
        seatsTaken: { type: integer }
        waiting: { type: integer }
        maxWaitMs: { type: number }
        latencyMs: { type: number }
        waited:
          type: integer
          description: The requests that waited and then got a seat.
        waitedMs: { type: number }
        turnedAway: { type: integer }
        heaviest:
          type: array
          items:
            type: object
            properties:
              key: { type: string }
              weight: { type: number }
              share: { type: number }
              seats: { type: integer }
              waiting: { type: integer }
            required: [key, weight, share, seats, waiting]
            additionalProperties: false
      required:
        - limit
        - upstream
        - phase
        - seats
        - seatsTaken
        - waiting
        - maxWaitMs
        - latencyMs
        - waited
        - waitedMs
        - turnedAway
        - heaviest
      additionalProperties: false
      description: The seats that one fair queue has for one upstream.
    Status:
      type: object
      properties:
        now: { type: number }
        node:
          type: object
          properties:
            name: { type: string }
            workers: { type: integer }
            startedAt: { type: number }
          required: [name, workers, startedAt]
          additionalProperties: false
        role:
          type: string
          enum: [viewer, support, admin]
          description: That of the caller's token.
        store:
          type: object
          properties:
            kind: { type: string, enum: [memory, redis] }
            degraded: { type: boolean }
            nodes: { type: integer }
            calls: { type: integer }
            callSeconds: { type: number }
            errors: { type: integer }
          required: [kind, degraded, nodes, calls, callSeconds, errors]
          additionalProperties: false
        database:
          type: object
          properties:
            kind: { type: string, enum: [postgres, state, none] }
            away: { type: boolean }
            unsaved:
              type: integer
              description: The requests whose usage it does not have yet.
          required: [kind, away, unsaved]
          additionalProperties: false
        requests:
          type: object
          properties: { allowed: { type: integer }, refused: { type: integer } }
          required: [allowed, refused]
          additionalProperties: false
        rejections:
          type: object
          propertyNames: { type: string }
          additionalProperties: { type: integer }
          description: Those turned away other than by a limit, by code.
        reloadError: { type: [string, "null"] }
        limits: { type: array, items: { $ref: "#/components/schemas/LimitStatus" } }
        queues: { type: array, items: { $ref: "#/components/schemas/QueueStatus" } }
      required:
        - now
        - node
        - role
        - store
        - database
        - requests
        - rejections
        - reloadError
        - limits
        - queues
      additionalProperties: false
    Top:
      type: object
      properties:
        windowSeconds: { type: integer }
        refused: { type: array, items: { $ref: "#/components/schemas/TopEntry" } }
        wouldRefuse: { type: array, items: { $ref: "#/components/schemas/TopEntry" } }
        turnedAway: { type: array, items: { $ref: "#/components/schemas/TopEntry" } }
        heaviest: { type: array, items: { $ref: "#/components/schemas/TopEntry" } }
      required: [windowSeconds, refused, wouldRefuse, turnedAway, heaviest]
      additionalProperties: false
    TopEntry:
      type: object
      properties:
        limit:
          type: string
          description: In `turnedAway`, it is empty unless a `global` limit was the cause.
        key: { type: string }
        count: { type: number }
        currency:
          description: Set for a limit in money. Its figures are then in units of this, such as 1.5 for $1.50.
          type: string
        cause:
          description: Only in `turnedAway`. It is as in a refusal.
          type: string
        otherLimits:
          description: With `distinct`, how many more limits have this key.
          type: integer
        total:
          description: With `distinct`, its refusals under all limits, by which it is ranked.
          type: number
      required: [limit, key, count]
      additionalProperties: false
    ApiKey:
      type: object
      properties:
        id: { type: string }
        createdAt: { type: [string, "null"] }
        expiresAt: { type: [string, "null"] }
        paused: { type: boolean }
      required: [id, createdAt, expiresAt, paused]
      additionalProperties: false
    Audit:
      type: object
      properties:
        changes:
          type: array
          items:
            type: object
            properties:
              id: { type: string }
              at: { type: string }
              by:
                description: The name of the token that was used.
                type: [string, "null"]
              peer: { type: [string, "null"] }
              action: { type: string }
              details:
                type: object
                propertyNames: { type: string }
                additionalProperties: {}
            required: [id, at, by, peer, action, details]
            additionalProperties: false
        next:
          description: The `after` of the next page.
          type: [string, "null"]
      required: [changes, next]
      additionalProperties: false
    Ban:
      type: object
      properties:
        id: { type: string }
        until: { type: string }
        ip: { type: string }
        isRange:
          description: In a list, set where only an admin may lift it.
          type: boolean
        consumer: { type: string }
        tenant: { type: string }
        reason: { type: string }
        limit:
          description: With `key`, for a ban that a limit made.
          type: string
        key: { type: string }
      required: [id, until]
      additionalProperties: false
    Bans:
      type: object
      properties:
        bans: { type: array, items: { $ref: "#/components/schemas/Ban" } }
        next:
          description: The `after` of the next page.
          type: [string, "null"]
        previous:
          description: The `after` of the page before. It is empty for the first.
          type: [string, "null"]
        skipped: { type: integer, description: How many come before this page. }
        total: { type: integer, description: "How many match, on all the pages." }
      required: [bans, next, previous, skipped, total]
      additionalProperties: false
    Consumer:
      type: object
      properties:
        name: { type: string }
        plan: { type: [string, "null"] }
        limits:
          type: object
          propertyNames: { type: string }
          additionalProperties: {}
          description: Numbers by the limit's name, on top of the plan's.
        until: { description: When `limits` lapse., type: [string, "null"] }
        billingAnchor: { type: [string, "null"] }
        timeZone:
          type: string
          description: The zone in which its billing day is counted.
        period:
          type: object
          properties: { from: { type: string }, to: { type: string } }
          required: [from, to]
          additionalProperties: false
          description: Its running billing period. A consumer's is that of its tenant.
        next:
          anyOf:
            - type: object
              properties: { plan: { type: [string, "null"] }, at: { type: string } }
              required: [plan, at]
              additionalProperties: false
            - { type: "null" }
        metadata:
          type: object
          propertyNames: { type: string }
          additionalProperties: {}
        source:
          type: string
          enum: [api, policy]
          description: Those in the policy file are read-only.
        bans:
          description: In a GET, any bans on it or on its tenant, the longest first.
          type: array
          items: { $ref: "#/components/schemas/Ban" }
        tenant: { type: [string, "null"] }
        tenantLimits:
          description: Its tenant's own numbers, while there are any.
          type: object
          propertyNames: { type: string }
          additionalProperties: {}
        keys: { type: array, items: { $ref: "#/components/schemas/ApiKey" } }
      required:
        - name
        - plan
        - limits
        - until
        - billingAnchor
        - timeZone
        - period
        - next
        - metadata
        - source
        - tenant
        - keys
      additionalProperties: false
    Consumers:
      type: object
      properties:
        consumers: { type: array, items: { $ref: "#/components/schemas/Consumer" } }
        next:
          description: The `after` of the next page.
          type: [string, "null"]
        previous:
          description: The `after` of the page before. It is empty for the first.
          type: [string, "null"]
        skipped: { type: integer, description: How many come before this page. }
        total: { type: integer, description: "How many match, on all the pages." }
      required: [consumers, next, previous, skipped, total]
      additionalProperties: false
    Credits:
      type: object
      properties:
        credits:
          type: object
          propertyNames: { type: string }
          additionalProperties: { type: number }
          description: The balances, by the limit's name.
        currencies:
          description: The currency of each limit that is in money.
          type: object
          propertyNames: { type: string }
          additionalProperties: { type: string }
        spent:
          type: object
          propertyNames: { type: string }
          additionalProperties: { type: number }
          description: All that was ever spent. The grants less this are the balance.
        ledger:
          type: array
          items:
            type: object
            properties:
              id: { type: string }
              limit: { type: string }
              amount: { type: number }
              currency:
                description: Set for a limit in money. Its figures are then in units of this, such as 1.5 for $1.50.
                type: string
              reason: { type: [string, "null"] }
              at: { type: string }
              by: { type: [string, "null"] }
            required: [id, limit, amount, reason, at, by]
            additionalProperties: false
          description: The grants, the oldest first.
        next:
          description: The `after` of the next page.
          type: [string, "null"]
      required: [credits, spent, ledger, next]
      additionalProperties: false
    CustomerEvent:
      type: object
      properties:
        id: { type: string }
        type:
          type: string
          enum: [quota.threshold, credits.exhausted, plan.changed]
        timestamp: { type: string }
        data:
          type: object
          propertyNames: { type: string }
          additionalProperties: {}
      required: [id, type, timestamp, data]
      additionalProperties: false
    Deliveries:
      type: object
      properties:
        deliveries: { type: array, items: { $ref: "#/components/schemas/Delivery" } }
        total: { type: integer }
      required: [deliveries, total]
      additionalProperties: false
    Delivery:
      type: object
      properties:
        event: { $ref: "#/components/schemas/CustomerEvent" }
        webhook: { type: string, description: "Its host, and a hash of its URL." }
        isInPolicy:
          type: boolean
          description: If not, nothing is tried until a retry.
        attempts: { type: integer }
        error: { type: [string, "null"] }
        nextTryAt: { type: string }
      required: [event, webhook, isInPolicy, attempts, error, nextTryAt]
      additionalProperties: false
    Events:
      type: object
      properties:
        events:
          type: array
          items:
            type: object
            properties:
              id: { type: string }
              type:
                type: string
                enum: [quota.threshold, credits.exhausted, plan.changed]
              timestamp: { type: string }
              data:
                type: object
                propertyNames: { type: string }
                additionalProperties: {}
              position:
                type: string
                description: As `after`, it gives the later events.
            required: [id, type, timestamp, data, position]
            additionalProperties: false
        next:
          description: The `after` of the next page.
          type: [string, "null"]
      required: [events, next]
      additionalProperties: false
    FleetNode:
      type: object
      properties:
        id: { type: string }
        name: { type: string }
        version: { type: string }
        startedAt: { type: string }
        policyHash: { type: string }
        reloadError: { type: [string, "null"] }
        isThis: { type: boolean }
        pid: { type: integer }
        addresses:
          description: Where it listens, by the name of each listener.
          type: object
          propertyNames: { type: string }
          additionalProperties: { type: string }
        policyLoadedAt:
          description: When it took up a policy with this hash.
          type: string
        needsRestart:
          description: The changed settings that wait for a restart.
          type: array
          items: { type: string }
        reportedAt: { type: string }
      required:
        - id
        - name
        - version
        - startedAt
        - policyHash
        - reloadError
        - isThis
      additionalProperties: false
      description: A process of an earlier version lacks the optional fields.
    Granted:
      type: object
      properties:
        id: { type: string }
        credits:
          type: object
          propertyNames: { type: string }
          additionalProperties: { type: number }
          description: The balances, by the limit's name.
        currencies:
          description: The currency of each limit that is in money.
          type: object
          propertyNames: { type: string }
          additionalProperties: { type: string }
      required: [id, credits]
      additionalProperties: false
    Imported:
      type: object
      properties: { read: { type: integer }, imported: { type: integer } }
      required: [read, imported]
      additionalProperties: false
    IssuedKey:
      type: object
      properties:
        id: { type: string }
        key:
          description: Shown this once, and only if Weirgate made it.
          type: string
      required: [id]
      additionalProperties: false
    Nodes:
      type: object
      properties:
        scope:
          type: string
          enum: [fleet, node]
          description: "`node` on the memory store, and while Redis is away."
        nodes: { type: array, items: { $ref: "#/components/schemas/FleetNode" } }
        lost:
          type: array
          items: { $ref: "#/components/schemas/FleetNode" }
          description: Those that stopped reporting in the last 15 minutes, without shutting down.
      required: [scope, nodes, lost]
      additionalProperties: false
    Refusal:
      type: object
      properties:
        arrivedAt: { type: string }
        requestId: { type: string }
        traceId: { type: string }
        address: { type: string }
        method: { type: string }
        host: { type: string }
        path: { type: string }
        cause:
          type: string
          description: "`rate-limited`, `never-fits`, `store-unavailable`, `table-full`, `overloaded`, `out-of-credits`, or the code of the answer."
        consumer: { type: string }
        tenant: { type: string }
        plan: { type: string }
        limitedBy: { type: string }
        retryAfterMs: { type: [number, "null"] }
        delayMs: { type: number }
        degraded: { type: boolean }
        limits:
          type: array
          items:
            type: object
            properties:
              limit: { type: string }
              key: { type: string }
              currency:
                description: Set for a limit in money. Its figures are then in units of this, such as 1.5 for $1.50.
                type: string
              cost: { type: number }
              overage: { type: number }
              allowed: { type: boolean }
              remaining: { type: number }
              banned: { type: boolean }
              shadow: { type: boolean }
            required: [limit, key, cost, allowed, remaining]
            additionalProperties: false
        queues:
          description: The fair queues that it came to, as in the decision log.
          type: array
          items:
            type: object
            properties:
              limit: { type: string }
              key: { type: string }
              weight: { type: number }
              priority: { type: string, enum: [high, normal, low] }
              shadow: { type: boolean }
              result:
                type: string
                enum:
                  - seated
                  - left
                  - waiting
                  - waited-too-long
                  - over-share
                  - queue-full
              waitedMs: { type: number }
              seats: { type: number }
              waiting: { type: integer }
            required: [limit, key, weight, priority]
            additionalProperties: false
      required:
        - arrivedAt
        - requestId
        - address
        - method
        - host
        - path
        - cause
        - limits
      additionalProperties: false
    Refusals:
      type: object
      properties:
        scope:
          type: string
          enum: [fleet, node]
          description: "`node` on the memory store, and while Redis is away."
        refusals: { type: array, items: { $ref: "#/components/schemas/Refusal" } }
      required: [scope, refusals]
      additionalProperties: false
    Retried:
      type: object
      properties: { retried: { type: integer } }
      required: [retried]
      additionalProperties: false
    Tenant:
      type: object
      properties:
        name: { type: string }
        plan: { type: [string, "null"] }
        limits:
          type: object
          propertyNames: { type: string }
          additionalProperties: {}
          description: Numbers by the limit's name, on top of the plan's.
        until: { description: When `limits` lapse., type: [string, "null"] }
        billingAnchor: { type: [string, "null"] }
        timeZone:
          type: string
          description: The zone in which its billing day is counted.
        period:
          type: object
          properties: { from: { type: string }, to: { type: string } }
          required: [from, to]
          additionalProperties: false
          description: Its running billing period. A consumer's is that of its tenant.
        next:
          anyOf:
            - type: object
              properties: { plan: { type: [string, "null"] }, at: { type: string } }
              required: [plan, at]
              additionalProperties: false
            - { type: "null" }
        metadata:
          type: object
          propertyNames: { type: string }
          additionalProperties: {}
        source:
          type: string
          enum: [api, policy]
          description: Those in the policy file are read-only.
        bans:
          description: In a GET, any bans on it or on its tenant, the longest first.
          type: array
          items: { $ref: "#/components/schemas/Ban" }
      required:
        - name
        - plan
        - limits
        - until
        - billingAnchor
        - timeZone
        - period
        - next
        - metadata
        - source
      additionalProperties: false
    Tenants:
      type: object
      properties:
        tenants: { type: array, items: { $ref: "#/components/schemas/Tenant" } }
        next:
          description: The `after` of the next page.
          type: [string, "null"]
        previous:
          description: The `after` of the page before. It is empty for the first.
          type: [string, "null"]
        skipped: { type: integer, description: How many come before this page. }
        total: { type: integer, description: "How many match, on all the pages." }
      required: [tenants, next, previous, skipped, total]
      additionalProperties: false
    Usage:
      type: object
      properties:
        usage: { type: array, items: { $ref: "#/components/schemas/UsageRow" } }
        next:
          description: The `after` of the next page.
          type: [string, "null"]
      required: [usage]
      additionalProperties: false
    UsageRow:
      type: object
      properties:
        day: { type: string }
        from:
          description: "With `period`, in place of `day`: its start."
          type: string
        to: { description: The start of the next period., type: string }
        tenant: { type: [string, "null"] }
        consumer: { type: [string, "null"] }
        allowed: { type: integer }
        refused: { type: integer }
        tokens:
          type: object
          propertyNames: { type: string }
          additionalProperties: { type: integer }
        spend:
          description: What each limit in money charged.
          type: object
          propertyNames: { type: string }
          additionalProperties: { type: number }
        overage:
          description: Of those tokens or that money, what went beyond the count, to be billed.
          type: object
          propertyNames: { type: string }
          additionalProperties: { type: number }
        credits:
          description: Of those tokens or that money, what credits paid for.
          type: object
          propertyNames: { type: string }
          additionalProperties: { type: number }
        cost:
          description: What the calls to each model cost.
          type: object
          propertyNames: { type: string }
          additionalProperties: { type: number }
        currency:
          description: That of the money in the row, if it has any.
          type: string
        metadata:
          type: object
          propertyNames: { type: string }
          additionalProperties: {}
      required: [tenant, allowed, refused, tokens]
      additionalProperties: false
