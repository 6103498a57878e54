--
-- PostgreSQL database dump
--

\restrict OhbJUrLiOnHF4YSzzwjsJI2vU6uiP3mQPpMUJfTx0lhEdXyLjr77v34Fe9ThcNh

-- Dumped from database version 18.6
-- Dumped by pg_dump version 18.6

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET transaction_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

--
-- Name: audit; Type: SCHEMA; Schema: -; Owner: postgres
--

CREATE SCHEMA audit;


ALTER SCHEMA audit OWNER TO postgres;

--
-- Name: btree_gist; Type: EXTENSION; Schema: -; Owner: -
--

CREATE EXTENSION IF NOT EXISTS btree_gist WITH SCHEMA public;


--
-- Name: EXTENSION btree_gist; Type: COMMENT; Schema: -; Owner: 
--

COMMENT ON EXTENSION btree_gist IS 'support for indexing common datatypes in GiST';


--
-- Name: citext; Type: EXTENSION; Schema: -; Owner: -
--

CREATE EXTENSION IF NOT EXISTS citext WITH SCHEMA public;


--
-- Name: EXTENSION citext; Type: COMMENT; Schema: -; Owner: 
--

COMMENT ON EXTENSION citext IS 'data type for case-insensitive character strings';


--
-- Name: label; Type: DOMAIN; Schema: public; Owner: postgres
--

CREATE DOMAIN public.label AS character varying(20);


ALTER DOMAIN public.label OWNER TO postgres;

--
-- Name: order_state; Type: TYPE; Schema: public; Owner: postgres
--

CREATE TYPE public.order_state AS ENUM (
    'new',
    'paid',
    'shipped'
);


ALTER TYPE public.order_state OWNER TO postgres;

--
-- Name: pair; Type: TYPE; Schema: public; Owner: postgres
--

CREATE TYPE public.pair AS (
	a integer,
	b integer
);


ALTER TYPE public.pair OWNER TO postgres;

--
-- Name: positive; Type: DOMAIN; Schema: public; Owner: postgres
--

CREATE DOMAIN public.positive AS integer
	CONSTRAINT positive_check CHECK ((VALUE > 0));


ALTER DOMAIN public.positive OWNER TO postgres;

--
-- Name: one(); Type: FUNCTION; Schema: public; Owner: postgres
--

CREATE FUNCTION public.one() RETURNS integer
    LANGUAGE sql
    BEGIN ATOMIC
 SELECT 1;
END;


ALTER FUNCTION public.one() OWNER TO postgres;

--
-- Name: touch(); Type: FUNCTION; Schema: public; Owner: postgres
--

CREATE FUNCTION public.touch() RETURNS trigger
    LANGUAGE plpgsql
    AS $$ BEGIN NEW.n := NEW.n + 1; RETURN NEW; END $$;


ALTER FUNCTION public.touch() OWNER TO postgres;

SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: log; Type: TABLE; Schema: audit; Owner: postgres
--

CREATE TABLE audit.log (
    id integer NOT NULL,
    what text
);


ALTER TABLE audit.log OWNER TO postgres;

--
-- Name: log_id_seq; Type: SEQUENCE; Schema: audit; Owner: postgres
--

CREATE SEQUENCE audit.log_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


ALTER SEQUENCE audit.log_id_seq OWNER TO postgres;

--
-- Name: log_id_seq; Type: SEQUENCE OWNED BY; Schema: audit; Owner: postgres
--

ALTER SEQUENCE audit.log_id_seq OWNED BY audit.log.id;


--
-- Name: counters; Type: TABLE; Schema: public; Owner: postgres
--

CREATE UNLOGGED TABLE public.counters (
    id integer NOT NULL,
    n integer
);


ALTER TABLE public.counters OWNER TO postgres;

--
-- Name: customers; Type: TABLE; Schema: public; Owner: postgres
--

CREATE TABLE public.customers (
    id bigint NOT NULL,
    email public.citext NOT NULL,
    name character varying(40) COLLATE pg_catalog."C",
    "Tier" smallint DEFAULT 1 NOT NULL,
    kind character varying(10) DEFAULT 'person'::character varying,
    tags text[] DEFAULT '{}'::text[] NOT NULL,
    profile jsonb DEFAULT '{}'::jsonb,
    token uuid DEFAULT gen_random_uuid(),
    address inet,
    search tsvector,
    created_at timestamp(3) with time zone DEFAULT now() NOT NULL,
    updated_at timestamp without time zone DEFAULT (now() AT TIME ZONE 'utc'::text),
    CONSTRAINT "customers_Tier_check" CHECK ((("Tier" >= 1) AND ("Tier" <= 3))),
    CONSTRAINT customers_kind_check CHECK (((kind)::text = ANY ((ARRAY['person'::character varying, 'firm'::character varying])::text[])))
);


ALTER TABLE public.customers OWNER TO postgres;

--
-- Name: customers_id_seq; Type: SEQUENCE; Schema: public; Owner: postgres
--

CREATE SEQUENCE public.customers_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


ALTER SEQUENCE public.customers_id_seq OWNER TO postgres;

--
-- Name: customers_id_seq; Type: SEQUENCE OWNED BY; Schema: public; Owner: postgres
--

ALTER SEQUENCE public.customers_id_seq OWNED BY public.customers.id;


--
-- Name: events; Type: TABLE; Schema: public; Owner: postgres
--

CREATE TABLE public.events (
    id integer,
    at date
)
PARTITION BY RANGE (at);


ALTER TABLE public.events OWNER TO postgres;

--
-- Name: events_2030; Type: TABLE; Schema: public; Owner: postgres
--

CREATE TABLE public.events_2030 (
    id integer,
    at date
);


ALTER TABLE public.events_2030 OWNER TO postgres;

--
-- Name: invoice_numbers; Type: SEQUENCE; Schema: public; Owner: postgres
--

CREATE SEQUENCE public.invoice_numbers
    START WITH 1000
    INCREMENT BY 10
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


ALTER SEQUENCE public.invoice_numbers OWNER TO postgres;

--
-- Name: orders; Type: TABLE; Schema: public; Owner: postgres
--

CREATE TABLE public.orders (
    id integer NOT NULL,
    customer_id bigint NOT NULL,
    state public.order_state DEFAULT 'new'::public.order_state NOT NULL,
    total numeric(10,2) DEFAULT 0 NOT NULL,
    invoice integer DEFAULT nextval('public.invoice_numbers'::regclass),
    note public.label,
    CONSTRAINT orders_total_check CHECK ((total >= (0)::numeric))
)
WITH (fillfactor='90');
ALTER TABLE ONLY public.orders ALTER COLUMN total SET STATISTICS 500;

ALTER TABLE ONLY public.orders REPLICA IDENTITY FULL;


ALTER TABLE public.orders OWNER TO postgres;

--
-- Name: TABLE orders; Type: COMMENT; Schema: public; Owner: postgres
--

COMMENT ON TABLE public.orders IS 'One; per purchase';


--
-- Name: orders_id_seq; Type: SEQUENCE; Schema: public; Owner: postgres
--

ALTER TABLE public.orders ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.orders_id_seq
    START WITH 100
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: paid; Type: VIEW; Schema: public; Owner: postgres
--

CREATE VIEW public.paid AS
 SELECT id,
    customer_id,
    state,
    total,
    invoice,
    note
   FROM public.orders
  WHERE (state = 'paid'::public.order_state);


ALTER VIEW public.paid OWNER TO postgres;

--
-- Name: secrets; Type: TABLE; Schema: public; Owner: postgres
--

CREATE TABLE public.secrets (
    id integer
);


ALTER TABLE public.secrets OWNER TO postgres;

--
-- Name: stock; Type: TABLE; Schema: public; Owner: postgres
--

CREATE TABLE public.stock (
    sku text NOT NULL,
    n public.positive,
    twice integer GENERATED ALWAYS AS (((n)::integer * 2)) STORED
);


ALTER TABLE public.stock OWNER TO postgres;

--
-- Name: totals; Type: MATERIALIZED VIEW; Schema: public; Owner: postgres
--

CREATE MATERIALIZED VIEW public.totals AS
 SELECT sum(total) AS s
   FROM public.orders
  WITH NO DATA;


ALTER MATERIALIZED VIEW public.totals OWNER TO postgres;

--
-- Name: visits; Type: TABLE; Schema: public; Owner: postgres
--

CREATE TABLE public.visits (
    room integer,
    during tsrange
);


ALTER TABLE public.visits OWNER TO postgres;

--
-- Name: events_2030; Type: TABLE ATTACH; Schema: public; Owner: postgres
--

ALTER TABLE ONLY public.events ATTACH PARTITION public.events_2030 FOR VALUES FROM ('2030-01-01') TO ('2031-01-01');


--
-- Name: log id; Type: DEFAULT; Schema: audit; Owner: postgres
--

ALTER TABLE ONLY audit.log ALTER COLUMN id SET DEFAULT nextval('audit.log_id_seq'::regclass);


--
-- Name: customers id; Type: DEFAULT; Schema: public; Owner: postgres
--

ALTER TABLE ONLY public.customers ALTER COLUMN id SET DEFAULT nextval('public.customers_id_seq'::regclass);


--
-- Name: log log_pkey; Type: CONSTRAINT; Schema: audit; Owner: postgres
--

ALTER TABLE ONLY audit.log
    ADD CONSTRAINT log_pkey PRIMARY KEY (id);


--
-- Name: counters counters_pkey; Type: CONSTRAINT; Schema: public; Owner: postgres
--

ALTER TABLE ONLY public.counters
    ADD CONSTRAINT counters_pkey PRIMARY KEY (id);


--
-- Name: customers customers_email_key; Type: CONSTRAINT; Schema: public; Owner: postgres
--

ALTER TABLE ONLY public.customers
    ADD CONSTRAINT customers_email_key UNIQUE (email);


--
-- Name: customers customers_pkey; Type: CONSTRAINT; Schema: public; Owner: postgres
--

ALTER TABLE ONLY public.customers
    ADD CONSTRAINT customers_pkey PRIMARY KEY (id);


--
-- Name: orders orders_customer_id_invoice_total_key; Type: CONSTRAINT; Schema: public; Owner: postgres
--

ALTER TABLE ONLY public.orders
    ADD CONSTRAINT orders_customer_id_invoice_total_key UNIQUE (customer_id, invoice) INCLUDE (total);


--
-- Name: orders orders_pkey; Type: CONSTRAINT; Schema: public; Owner: postgres
--

ALTER TABLE ONLY public.orders
    ADD CONSTRAINT orders_pkey PRIMARY KEY (id);

ALTER TABLE public.orders CLUSTER ON orders_pkey;


--
-- Name: counters small; Type: CHECK CONSTRAINT; Schema: public; Owner: postgres
--

ALTER TABLE public.counters
    ADD CONSTRAINT small CHECK ((n < 100)) NOT VALID;


--
-- Name: stock stock_pkey; Type: CONSTRAINT; Schema: public; Owner: postgres
--

ALTER TABLE ONLY public.stock
    ADD CONSTRAINT stock_pkey PRIMARY KEY (sku);


--
-- Name: visits visits_room_during_excl; Type: CONSTRAINT; Schema: public; Owner: postgres
--

ALTER TABLE ONLY public.visits
    ADD CONSTRAINT visits_room_during_excl EXCLUDE USING gist (room WITH =, during WITH &&);


--
-- Name: customers_expr_idx; Type: INDEX; Schema: public; Owner: postgres
--

CREATE INDEX customers_expr_idx ON public.customers USING btree (((profile ->> 'city'::text)));


--
-- Name: customers_lower_name; Type: INDEX; Schema: public; Owner: postgres
--

CREATE UNIQUE INDEX customers_lower_name ON public.customers USING btree (lower((name)::text)) WHERE ((kind)::text = 'firm'::text);


--
-- Name: customers_name_idx; Type: INDEX; Schema: public; Owner: postgres
--

CREATE INDEX customers_name_idx ON public.customers USING btree (name varchar_pattern_ops);


--
-- Name: customers_profile_idx; Type: INDEX; Schema: public; Owner: postgres
--

CREATE INDEX customers_profile_idx ON public.customers USING gin (profile);


--
-- Name: events_id_idx; Type: INDEX; Schema: public; Owner: postgres
--

CREATE INDEX events_id_idx ON ONLY public.events USING btree (id);


--
-- Name: events_2030_id_idx; Type: INDEX; Schema: public; Owner: postgres
--

CREATE INDEX events_2030_id_idx ON public.events_2030 USING btree (id);


--
-- Name: orders_state_total_idx; Type: INDEX; Schema: public; Owner: postgres
--

CREATE INDEX orders_state_total_idx ON public.orders USING btree (state, total DESC NULLS LAST);


--
-- Name: totals_s_idx; Type: INDEX; Schema: public; Owner: postgres
--

CREATE INDEX totals_s_idx ON public.totals USING btree (s);


--
-- Name: events_2030_id_idx; Type: INDEX ATTACH; Schema: public; Owner: postgres
--

ALTER INDEX public.events_id_idx ATTACH PARTITION public.events_2030_id_idx;


--
-- Name: counters counters_touch; Type: TRIGGER; Schema: public; Owner: postgres
--

CREATE TRIGGER counters_touch BEFORE UPDATE ON public.counters FOR EACH ROW EXECUTE FUNCTION public.touch();


--
-- Name: orders orders_customer_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: postgres
--

ALTER TABLE ONLY public.orders
    ADD CONSTRAINT orders_customer_id_fkey FOREIGN KEY (customer_id) REFERENCES public.customers(id) ON DELETE CASCADE DEFERRABLE INITIALLY DEFERRED;


--
-- Name: secrets p; Type: POLICY; Schema: public; Owner: postgres
--

CREATE POLICY p ON public.secrets USING ((id > 0));


--
-- Name: secrets; Type: ROW SECURITY; Schema: public; Owner: postgres
--

ALTER TABLE public.secrets ENABLE ROW LEVEL SECURITY;

--
-- Name: TABLE orders; Type: ACL; Schema: public; Owner: postgres
--

GRANT SELECT ON TABLE public.orders TO PUBLIC;


--
-- PostgreSQL database dump complete
--

\unrestrict OhbJUrLiOnHF4YSzzwjsJI2vU6uiP3mQPpMUJfTx0lhEdXyLjr77v34Fe9ThcNh

