# The environment overrides this file: SHOP_PORT=8081, SPRINGTIDE__EXECUTORS__MAIL__MAX_SIZE=16.
spring:
  mvc.async.request-timeout: 20s # for reports and long polls
  task.execution.pool.core-size: 16

shop:
  port: 8080
  database-url: sqlite://shop.db?mode=rwc

billing:
  cron: 0 30 3 * * *
  zone: Europe/Berlin

springtide:
  executors:
    webhooks:
      max-size: 64
    mail:
      max-size: 8 # as many connections as the mail provider allows
    reports:
      max-size: 2
      queue-capacity: 8 # short, so that overload is rejected with 503 immediately
  shutdown:
    grace: 20s # with the server's 5 s, within the 30 s that Kubernetes allows
---
spring.config.activate.on-profile: prod

shop:
  database-url: ${DATABASE_URL}

springtide:
  functions:
    send_mail:
      rate-limit: 50/s
