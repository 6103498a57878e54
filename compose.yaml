# The three modelled servers, for those who have Docker. This file has not been tested: the project's
# own tests use scripts/servers.
#
#   docker compose up --wait
#   simdb verify --url postgres://postgres:simdb@127.0.0.1:25432/postgres
#   simdb verify --url mysql://root:simdb@127.0.0.1:23306
#   simdb verify --url mysql://root:simdb@127.0.0.1:23307
services:
  postgres:
    image: postgres:18
    command: [postgres, -c, autovacuum=off, -c, fsync=off]
    environment:
      POSTGRES_PASSWORD: simdb
      POSTGRES_INITDB_ARGS: --locale=C --encoding=UTF8
    ports: ["127.0.0.1:25432:5432"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1]
      interval: 1s
      retries: 60

  mysql:
    image: mysql:9.6
    environment:
      MYSQL_ROOT_PASSWORD: simdb
    ports: ["127.0.0.1:23306:3306"]
    healthcheck:
      test: [CMD, mysqladmin, --host=127.0.0.1, ping]
      interval: 1s
      retries: 120

  mariadb:
    image: mariadb:11.8
    environment:
      MARIADB_ROOT_PASSWORD: simdb
    ports: ["127.0.0.1:23307:3306"]
    healthcheck:
      test: [CMD, healthcheck.sh, --connect, --innodb_initialized]
      interval: 1s
      retries: 120
