-- PostgreSQL database dump
\restrict key
SET client_encoding = 'UTF8';
CREATE TYPE public.breed AS ENUM ('jersey', 'friesian');
CREATE DOMAIN public.share AS numeric(5,2) CONSTRAINT share_check CHECK (((VALUE >= (0)::numeric) AND (VALUE <= (100)::numeric)));
CREATE FUNCTION public.touch() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RETURN NEW; END; $$;
CREATE TABLE public."Milk Farms" (
    "Farm No" integer NOT NULL,
    name character varying(40) DEFAULT ''::character varying NOT NULL,
    code text CHECK (code ~ '^[A-Z]+$' AND char_length(code) < 9),
    breeds public.breed[],
    area polygon
);
ALTER TABLE public."Milk Farms" OWNER TO dairy;
CREATE TABLE public.pickups (
    farm integer REFERENCES public."Milk Farms",
    began timestamp(3) with time zone,
    ended timestamp with time zone,
    fat public.share,
    celsius smallint CHECK (celsius > '-5'::integer),
    state character varying(8),
    driver uuid REFERENCES public.drivers(id),
    CONSTRAINT in_order CHECK ((ended >= began)),
    CONSTRAINT past CHECK ((began < now())),
    CONSTRAINT odd CHECK (state <> 'a\'' or ''''b'),
    CONSTRAINT known CHECK (((state)::text = ANY ((ARRAY['open'::character varying, 'it''s in'::character varying])::text[])))
);
COMMENT ON COLUMN public.pickups.fat IS 'By weight';
COPY public.pickups (farm, state) FROM stdin;
1	it's in
\.
ALTER TABLE ONLY public."Milk Farms" ADD CONSTRAINT farms_pkey PRIMARY KEY ("Farm No");
ALTER TABLE ONLY public.pickups ADD CONSTRAINT pickups_pkey PRIMARY KEY (began, farm);
CREATE UNIQUE INDEX one_open ON public.pickups USING btree (farm) WHERE (ended IS NULL);
