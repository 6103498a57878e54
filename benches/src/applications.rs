//! Workloads in the shape of real transactions: several tables, foreign keys, inserts and ten statements.

/// Customers and products for so many buyers, and one more product that they all want.
pub fn shop_setup(buyers: usize) -> String {
    let customers = (1..=buyers)
        .map(|id| format!("({id}, 'buyer{id}@example.com')"))
        .collect::<Vec<_>>()
        .join(", ");
    let products = (1..=buyers + 1).map(|id| format!("({id}, 50)")).collect::<Vec<_>>().join(", ");
    format!(
        "CREATE TABLE customer (id int PRIMARY KEY, email varchar(40) NOT NULL UNIQUE);
CREATE TABLE product (id int PRIMARY KEY, stock int NOT NULL);
CREATE TABLE purchase (id int PRIMARY KEY, customer int NOT NULL, items int NOT NULL,
  FOREIGN KEY (customer) REFERENCES customer (id));
CREATE TABLE item (id int PRIMARY KEY, purchase int NOT NULL, product int NOT NULL,
  FOREIGN KEY (purchase) REFERENCES purchase (id), FOREIGN KEY (product) REFERENCES product (id));
CREATE INDEX item_purchase ON item (purchase);
CREATE TABLE outbox (id int PRIMARY KEY, topic varchar(10) NOT NULL);
INSERT INTO customer VALUES {customers};
INSERT INTO product VALUES {products};
"
    )
}

/// A checkout of the buyer's own product and then of the one that all want.
pub fn checkout(buyer: usize, buyers: usize) -> Vec<String> {
    let purchase = 100 + buyer;
    let take = |(item, product): (usize, usize)| {
        [
            format!("SELECT stock FROM product WHERE id = {product} FOR UPDATE; -- into stock"),
            format!("INSERT INTO item VALUES ({}, {purchase}, {product});", 10 * purchase + item),
            format!("UPDATE product SET stock = :stock - 1 WHERE id = {product};"),
        ]
    };
    let mut statements = vec![
        format!(
            "SELECT id FROM customer WHERE email = 'buyer{buyer}@example.com' LIMIT 21; -- into me"
        ),
        format!("INSERT INTO purchase VALUES ({purchase}, :me, 0);"),
    ];
    statements.extend([buyer, buyers + 1].into_iter().enumerate().flat_map(take));
    statements.extend([
        format!("SELECT count(*) FROM item WHERE purchase = {purchase}; -- into items"),
        format!("UPDATE purchase SET items = :items WHERE id = {purchase};"),
        format!("INSERT INTO outbox VALUES ({purchase}, 'bought');"),
    ]);
    statements
}

/// One district of TPC-C, with two customers, two items and two orders to deliver.
pub const TPCC_SETUP: &str = "\
CREATE TABLE warehouse (w_id int PRIMARY KEY, w_tax int NOT NULL, w_ytd int NOT NULL);
CREATE TABLE district (d_id int PRIMARY KEY, d_next_o_id int NOT NULL, d_ytd int NOT NULL);
CREATE TABLE customer (c_id int PRIMARY KEY, c_discount int NOT NULL, c_balance int NOT NULL);
CREATE TABLE history (h_id int PRIMARY KEY, h_c_id int NOT NULL, h_amount int NOT NULL);
CREATE TABLE stock (s_i_id int PRIMARY KEY, s_quantity int NOT NULL);
CREATE TABLE orders (o_id int PRIMARY KEY, o_c_id int NOT NULL, o_carrier_id int);
CREATE INDEX orders_of_customer ON orders (o_c_id, o_id);
CREATE TABLE new_order (no_o_id int PRIMARY KEY);
CREATE TABLE order_line (ol_o_id int, ol_i_id int, ol_amount int NOT NULL, ol_delivered int NOT NULL,
  PRIMARY KEY (ol_o_id, ol_i_id));
INSERT INTO warehouse VALUES (1, 5, 0);
INSERT INTO district VALUES (1, 3, 0);
INSERT INTO customer VALUES (1, 0, 0), (2, 0, 0);
INSERT INTO stock VALUES (1, 20), (2, 20);
INSERT INTO orders VALUES (1, 1, NULL), (2, 2, NULL);
INSERT INTO new_order VALUES (1), (2);
INSERT INTO order_line VALUES (1, 1, 5, 0), (2, 2, 5, 0);
";

/// The clients take its five transactions in turn.
pub fn tpcc(client: usize) -> Vec<String> {
    let customer = client % 2 + 1;
    let order_line = |item| {
        format!(
            "SELECT s_quantity FROM stock WHERE s_i_id = {item} FOR UPDATE; -- into quantity
            UPDATE stock SET s_quantity = :quantity - 1 WHERE s_i_id = {item};
            INSERT INTO order_line VALUES (:id, {item}, 5, 0);"
        )
    };
    let statements = match client % 5 {
        1 => format!(
            "SELECT w_tax FROM warehouse WHERE w_id = 1;
            SELECT d_next_o_id FROM district WHERE d_id = 1 FOR UPDATE; -- into id
            UPDATE district SET d_next_o_id = :id + 1 WHERE d_id = 1;
            SELECT c_discount FROM customer WHERE c_id = {customer};
            INSERT INTO orders VALUES (:id, {customer}, NULL);
            INSERT INTO new_order VALUES (:id);
            {}
            {}",
            order_line(1),
            order_line(2)
        ),
        2 => format!(
            "UPDATE warehouse SET w_ytd = w_ytd + 10 WHERE w_id = 1;
            UPDATE district SET d_ytd = d_ytd + 10 WHERE d_id = 1;
            SELECT c_balance FROM customer WHERE c_id = {customer} FOR UPDATE; -- into balance
            UPDATE customer SET c_balance = :balance - 10 WHERE c_id = {customer};
            INSERT INTO history VALUES ({client}, {customer}, 10);"
        ),
        3 => "SELECT min(no_o_id) FROM new_order; -- into id
            DELETE FROM new_order WHERE no_o_id = :id;
            SELECT o_c_id FROM orders WHERE o_id = :id; -- into customer
            UPDATE orders SET o_carrier_id = 7 WHERE o_id = :id;
            UPDATE order_line SET ol_delivered = 1 WHERE ol_o_id = :id;
            SELECT sum(ol_amount) FROM order_line WHERE ol_o_id = :id; -- into amount
            UPDATE customer SET c_balance = c_balance + :amount WHERE c_id = :customer;"
            .to_owned(),
        4 => format!(
            "SELECT c_balance FROM customer WHERE c_id = {customer};
            SELECT max(o_id) FROM orders WHERE o_c_id = {customer}; -- into id
            SELECT ol_i_id, ol_delivered FROM order_line WHERE ol_o_id = :id;"
        ),
        _ => "SELECT d_next_o_id FROM district WHERE d_id = 1; -- into id
            SELECT count(DISTINCT s_i_id) FROM order_line JOIN stock ON s_i_id = ol_i_id \
             WHERE ol_o_id < :id AND s_quantity < 20;"
            .to_owned(),
    };
    statements.lines().map(|line| line.trim().to_owned()).collect()
}
