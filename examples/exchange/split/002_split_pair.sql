alter table trades add column base text, add column quote text;
update trades set base = split_part(pair, '/', 1), quote = split_part(pair, '/', 2);
alter table trades alter column base set not null, alter column quote set not null, drop column pair;
